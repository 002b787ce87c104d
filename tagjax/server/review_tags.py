"""Translating between the tags of a change list and the names that a person reads and types."""

from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.data.normalization import normalize_key
from tagjax.errors import TagjaxError
from tagjax.io.detect.spellings import clean_spelling
from tagjax.tagging.proposals import index_uris


class TagResolver:
    """Knows the spellings of a model's tags and of a file's.

    Args:
        encoder: the model's encoder.
        data: the file's items.
    """

    def __init__(self, encoder: Encoder, data: Dataset) -> None:
        self._encoder, self._vocabulary = encoder, encoder.vocabulary
        self._uris = index_uris(encoder, data)
        self._file_spellings = {normalize_key(tag): tag for tag in data.tag_names}
        self._names = {uri: name for name, uri in self._uris.items()}
        if self._vocabulary is not None:
            names = self._vocabulary.get_names(encoder.language)
            self._names |= dict(zip(self._vocabulary.ids, names, strict=True))

    def get_name(self, tag: str) -> str:
        """Return the label of `tag` if it is a vocabulary's id or an alias's URI, or else `tag`."""
        return self._names.get(tag, tag)

    def find_spelling(self, text: str) -> str | None:
        """Look up how a change list writes a tag.

        Args:
            text: a tag, alias, id or label, in any letter case.

        Returns:
            With a vocabulary, the entry's id, or None unless exactly one entry matches. Without
            one, the model's spelling, else the file's, else `text`.
        """
        (tag_id,) = self._encoder.find_tag_ids([text]).tolist()
        if tag_id >= 0:
            tag = self._encoder.tag_names[tag_id]
            return self._uris.get(tag, tag)
        if self._vocabulary is None:
            return self._file_spellings.get(normalize_key(text), text)
        entry = self._vocabulary.find_entry(text)
        return None if entry is None or entry < 0 else self._vocabulary.ids[entry]

    def parse_tag(self, text: str) -> str:
        """Return the spelling of a tag that a person typed, or raise a `TagjaxError`."""
        typed = clean_spelling(" ".join(text.split()))
        if not typed:
            raise TagjaxError("The tag is empty.")
        tag = self.find_spelling(typed)
        if tag is None:
            raise TagjaxError(
                f"{typed!r} does not name exactly one entry of the vocabulary. Choose a completion."
            )
        return tag
