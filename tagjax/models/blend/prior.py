"""The prior: a linear ranker over named signals, whose weights were learnt on public data.

`experiments/blend_prior.py` writes the table of weights. A model stores the weights that apply to
it, so a later table does not change its answers.
"""

import csv
from collections.abc import Mapping
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.persistence import Constant
from tagjax.core.types import Params
from tagjax.data.batch import Batch

WEIGHTS_PATH = Path(__file__).with_name("prior_weights.tsv")
BIAS_NAME = "bias"
MAX_PRIOR_ITEMS = 4_000
# The size of the largest training sets that the table was learnt on.
_MAX_SAMPLE_SIZE = 1_000


def uses_prior(item_count: int) -> bool:
    """Return whether a model of `item_count` tagged items has a prior."""
    return item_count < MAX_PRIOR_ITEMS


def compute_size_weights(item_count: int) -> np.ndarray:
    """Return the multipliers of the table's columns "small" and "large", which sum to 1.

    They are linear in log(1 + `item_count`), between no item and 1,000 items.
    """
    size = np.log1p(min(item_count, _MAX_SAMPLE_SIZE)) / np.log1p(_MAX_SAMPLE_SIZE)
    return np.array([1 - size, size])


def build_prior(item_count: int, has_embedder: bool) -> Params:
    """Interpolate the table's weights for one model.

    Args:
        item_count: the number of tagged items.
        has_embedder: whether the items have embeddings.

    Returns:
        F "signal_names", and "weights" float32[2, F], for a query without and with text.
    """
    kinds = ["no_text", "embedding" if has_embedder else "text"]
    with WEIGHTS_PATH.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["query"] in kinds]
    names = list(dict.fromkeys(row["signal"] for row in rows))
    weights = np.zeros((len(kinds), len(names)), np.float32)
    for row in rows:
        weight = compute_size_weights(item_count) @ [float(row["small"]), float(row["large"])]
        weights[kinds.index(row["query"]), names.index(row["signal"])] = weight
    return {"signal_names": Constant(names), "weights": weights}


def compute_baseline_logits(params: Params, batch: Batch, signals: Mapping[str, Array]) -> Array:
    """Rank the candidates without the network.

    Args:
        params: blend's parameters.
        batch: B queries.
        signals: their candidates' signals, float32[B, C] each. An absent one counts as 0.

    Returns:
        float32[B, C]: the prior's log-odds, or the retrieval scores if the model has no prior.
    """
    if "prior" not in params:
        return signals["retrieval_score"]
    prior = params["prior"]
    signals = {**signals, BIAS_NAME: jnp.ones_like(signals["retrieval_score"])}
    weights = prior["weights"][jnp.int32(batch.has_text())]
    terms = [
        weights[:, index, None] * signals[name]
        for index, name in enumerate(prior["signal_names"].value)
        if name in signals
    ]
    return sum(terms[1:], terms[0])
