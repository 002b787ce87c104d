"""The workloads' standard shapes and fixed settings. Nothing here needs JAX."""

ADMM_STEPS = 20
EASE_PENALTY = 10
TOP_K = 5
QUERY_COUNT = 2_000
MIN_TAGS = 2 * TOP_K  # an item has at most half of the tags, so TOP_K others remain

# "paper" has the shapes of citeulike-a, and of CLARE's largest data set.
TAG_MATRIX_SHAPES = {
    "small": {"items": 1_000, "tags": 400},
    "paper": {"items": 9_385, "tags": 7_383},
    "large": {"items": 20_000, "tags": 16_000},
}
GROUP_LASSO_SHAPES = {
    "small": {"features": 100, "tags": 100, "labels": 8},
    "paper": {"features": 1_000, "tags": 1_000, "labels": 80},
    "large": {"features": 3_000, "tags": 3_000, "labels": 160},
}


def get_shape(
    workload: str, size: str, items: int | None = None, tags: int | None = None
) -> dict[str, int]:
    """Look up a workload's shape.

    Args:
        workload: the workload's name, such as "admm" or "blend top-k".
        size: "small", "paper" or "large".
        items: replaces the number of items, which "admm" does not have.
        tags: replaces the number of tags.

    Returns:
        The length of each dimension, by name.
    """
    shape = dict((GROUP_LASSO_SHAPES if workload == "admm" else TAG_MATRIX_SHAPES)[size])
    if workload == "top-k":
        shape["items"] = QUERY_COUNT
    overrides = {"items": items, "tags": tags}
    shape = {name: overrides.get(name) or length for name, length in shape.items()}
    if workload.endswith(" top-k"):  # a model's, whose "items" are its training items
        shape["queries"] = min(shape["items"], QUERY_COUNT)
    return shape
