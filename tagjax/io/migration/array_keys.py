"""The array keys of CLARE, distribution learners and policies that format 2 renames."""

from typing import Any

# A model is recognised by keys that only it has, so that its subclasses are migrated too.
_RENAMES: list[tuple[set[str], dict[str, str]]] = [
    ({"layout", "groups", "shares"}, {"shares": "tag_probabilities"}),
    ({"points", "size", "level"}, {"size": "rms_norm", "level": "intercept"}),
    ({"x", "y", "keep", "k"}, {"keep": "row_mask"}),
    (
        {"appeal", "keenness", "surprises"},
        {
            "appeal": "item_bias",
            "keenness": "user_bias",
            "surprises": "residuals",
            "agreement": "residual_products",
            "browses": "browse_counts",
        },
    ),
]


def rename_array_keys(params: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a model's format 1 `params` with the top-level keys of format 2."""
    for signature, new_keys in _RENAMES:
        if signature <= params.keys():
            return {new_keys.get(key, key): value for key, value in params.items()}
    return params
