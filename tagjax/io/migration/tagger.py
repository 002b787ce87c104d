"""The format 1 migration of what every tagger stores beside its model's parameters."""

from typing import Any

from tagjax.data.text import TextAnalyzer, hash_stems

Tree = dict[str, Any]

# Format 1 did not store these; they were constants of the code that wrote it.
_FORMAT1_ANALYZER: Tree = {
    "stem_length": 6,
    "title_weight": 8.0,
    "max_word_length": 40,
    "subwords": False,
}


def migrate_tagger(metadata: Tree, arrays: Tree) -> tuple[Tree, Tree]:
    """Replace a tagger's word list by stem hashes and analyzer settings.

    Args:
        metadata: the format 1 header's `encoder`, `quality`, `columns` and `separators`.
        arrays: the format 1 arrays.

    Returns:
        The format 2 metadata and arrays.
    """
    encoder = dict(metadata["encoder"])
    if "words" in encoder:
        encoder["analyzer"] = _FORMAT1_ANALYZER
        stems = TextAnalyzer(**_FORMAT1_ANALYZER).stem_words(encoder.pop("words"))
        arrays = arrays | {"encoder": arrays["encoder"] | {"stem_hashes": hash_stems(stems)}}
    return metadata | {"encoder": encoder}, {"params": {}} | arrays
