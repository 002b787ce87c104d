"""Converting a format 1 model file to format 2, as a pure function of its header and arrays."""

from typing import Any

from tagjax.io.migration import array_keys, blend, tagger

Tree = dict[str, Any]

# For each kind of file, the format 1 header key that holds the model's registered name.
_NAME_KEYS = {
    "tagger": "model",
    "label distribution learner": "learner",
    "interactive recommender": "policy",
}
_AUTOENCODERS = ("tr-aae", "mult-dae", "mult-vae")


def migrate_format1(header: Tree, arrays: Tree) -> tuple[Tree, Tree]:
    """Convert the contents of a format 1 file. The arguments are not modified.

    Args:
        header: the parsed `header.json`, without its `format`, `version` and `arrays` keys.
        arrays: the nested dict of arrays.

    Returns:
        The format 2 header, with the keys `kind`, `model`, `settings` and `metadata`, and the
        format 2 arrays, in which the model's own are under `params`.
    """
    metadata = dict(header)
    metadata.pop("tagjax", None)
    kind = metadata.pop("kind")
    model_name = metadata.pop(_NAME_KEYS[kind])
    settings = metadata.pop("settings")
    if kind == "tagger":
        metadata, arrays = tagger.migrate_tagger(metadata, arrays)
        if model_name in _AUTOENCODERS:
            settings = settings | {"content": False}
    else:
        arrays = {"params": arrays}
    arrays["params"] = array_keys.rename_array_keys(arrays.get("params", {}))
    arrays["params"] = blend.migrate_params(arrays["params"])
    return {"kind": kind, "model": model_name, "settings": settings, "metadata": metadata}, arrays
