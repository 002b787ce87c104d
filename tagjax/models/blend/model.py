"""Blend: inexpensive scorers propose candidate tags, and a small network ranks them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tagjax.core.model import Info, Model
from tagjax.core.run import Run
from tagjax.core.types import Candidates, PaddedSparseRows, Params
from tagjax.data.batch import Batch, Encoded
from tagjax.errors import TagjaxError, logger
from tagjax.models.blend import calibration, explanations, prior, ranker
from tagjax.models.blend.duplicates import thin_near_duplicates
from tagjax.models.blend.fingerprints import find_training_items
from tagjax.models.blend.pipeline import CandidateSignals, Pipeline
from tagjax.models.blend.ranker_data import MIN_RANKER_ITEMS, can_train_ranker
from tagjax.models.blend.ranker_fit import DEFAULT_PRECISION, fit_ranker
from tagjax.models.blend.topicality import limit_scores

_TIE_BREAK_WEIGHT = 1e-9
_PRECISION_STEP = 0.01
# Without it, seed 0 would repeat `default_rng(0)`, with which the data may have been shuffled.
_RANDOM_STREAM = 2


@dataclass(frozen=True, kw_only=True)
class Blend(Model):
    """Suggests tags from any of an item's tags, text, features and label. It has no settings.

    The scorers are fitted once, and can exclude any one training item in closed form. The ranker
    is trained on such leave-one-out queries, and its scores are probabilities. On small data it is
    combined with a prior that was learnt on public data, and on very small data replaced by it.
    """

    inputs: ClassVar[tuple[str, ...]] = ("tags", "text", "features", "label")
    shortlist: ClassVar[int] = Pipeline.candidate_count // 2
    popularity_tie_break: ClassVar[float | None] = _TIE_BREAK_WEIGHT
    names_items: ClassVar[bool] = True
    can_learn: ClassVar[bool] = True
    suggests_unused_tags: ClassVar[bool] = True
    uses_embeddings: ClassVar[bool] = True
    validation = 0.0

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Fit the scorers and then the ranker. See `Model.fit`; `info["quality"]` is set."""
        data = data.select_tagged()
        rng = np.random.default_rng([*np.asarray(jax.random.key_data(key)), _RANDOM_STREAM])
        prior_params = {}
        if prior.uses_prior(len(data)):
            prior_params["prior"] = prior.build_prior(len(data), data.embeddings is not None)
        run.report("fitting scorers", 0, 1)
        with ThreadPoolExecutor(1) as pool:
            thinning = pool.submit(thin_near_duplicates, data, rng)
            params = jax.device_put(Pipeline().fit(data) | prior_params)
        run.report("fitting scorers", 1, 1)
        if not can_train_ranker(data):
            logger.warning(
                f"With fewer than {MIN_RANKER_ITEMS} tagged items that have two tags, text or "
                "features, blend ranks with weights that were learnt on other data. It cannot "
                "measure its precision, so review the suggestions."
            )
            return params, {}
        ranker_items, scorer_params = thinning.result(), params
        if len(ranker_items) < len(data):
            scorer_params = jax.device_put(Pipeline().fit(ranker_items) | prior_params)
        ranker_params, quality = fit_ranker(scorer_params, ranker_items, rng, run)
        return params | ranker_params, {"quality": quality}

    def candidates(self, params: Params, batch: Batch) -> Candidates:
        """Return each item's candidates with their probabilities, and the label scores."""
        left_out = find_training_items(params["fingerprint_index"], batch)
        described = Pipeline.from_params(params).describe_candidates(params, batch, left_out)
        if "ranker" in params:
            scores = _compute_probabilities(params, batch, described)
        else:
            scores = jax.nn.sigmoid(prior.compute_baseline_logits(params, batch, described.signals))
        if described.label_scores is None:
            return Candidates(described.ids, scores, None, described.has_evidence)
        # The ranker is never trained on a label alone, for which the answer is P(tag | label).
        label_conditionals = described.signals["label_conditional"] ** 2
        scores = jnp.where(described.has_evidence[:, None], scores, label_conditionals)
        has_input = described.has_evidence | (batch.label >= 0)
        return Candidates(described.ids, scores, described.label_scores, has_input)

    def score(self, params: Params, batch: Batch) -> Array:
        """Return float32[B, N]. The other tags follow the candidates, in order of popularity."""
        ids, scores, *_ = self.candidates(params, batch)
        tie_breaks = _TIE_BREAK_WEIGHT * jnp.maximum(params["popularity"], 0)
        rows = jnp.arange(len(ids))[:, None]
        return jnp.tile(tie_breaks, (len(ids), 1)).at[rows, ids].max(scores * (ids >= 0))

    def score_labels(self, params: Params, batch: Batch) -> Array | None:
        """Return float32[B, labels], or None if the training data had no labels."""
        return self.candidates(params, batch).labels

    def explain(self, params: Params, batch: Batch, tags: Array) -> dict[str, PaddedSparseRows]:
        """Return the known tags, words and items that support `tags`. See `Explainer.explain`."""
        return explanations.explain_tags(params, batch, tags)

    def thresholds(self, params: Params, precision: float = DEFAULT_PRECISION) -> np.ndarray | None:
        """Return the lowest scores from which validation suggestions reached a precision.

        Args:
            params: the result of `fit` or of `allow_complete_items`.
            precision: the required fraction of correct tags. It is rounded up to a whole percent.

        Returns:
            float32[2], for untagged and for tagged items, with inf where no score reached
            `precision`. None if the model has no ranker.

        Raises:
            TagjaxError: the model stores no threshold for `precision`.
        """
        if "thresholds" not in params:
            return None
        curves = jax.device_get(params["thresholds"])
        excess = curves["precisions"] - precision + 1e-6  # allows for rounding to float32
        (indices,) = np.nonzero((excess >= 0) & (excess < _PRECISION_STEP))
        if not len(indices):
            raise TagjaxError(
                f"This model has no threshold for precision {precision:g}. Give a value between 0 "
                "and 1; a model from an earlier tagjax has only 0.75 until it is trained again."
            )
        allows_complete = "incompleteness" in params and params["incompleteness"]["is_enabled"]
        tagged = curves["possibly_complete" if allows_complete else "tagged"]
        return np.array([curves["untagged"][indices[0]], tagged[indices[0]]])

    def allow_complete_items(self, params: Params) -> Params:
        """Return parameters whose scores for a tagged item include P(a tag is missing).

        The plain scores assume that one is. Each item's ranking stays the same.
        """
        if "incompleteness" not in params:
            return params
        is_enabled = jax.device_put(np.True_)
        return params | {"incompleteness": params["incompleteness"] | {"is_enabled": is_enabled}}


def _compute_probabilities(params: Params, batch: Batch, described: CandidateSignals) -> Array:
    network = params["ranker"]
    signals = ranker.stack_signals(network, described.signals)
    logits = calibration.compute_calibrated_logits(params, batch, described.signals)
    probabilities = jax.nn.sigmoid(logits)
    best = calibration.select_best_candidates(signals, logits, described.ids >= 0, jnp)
    is_tagged = batch.tags.lengths > 0
    if "topicality" in params:
        has_features = False if batch.features is None else batch.features.any(axis=1)
        limited = limit_scores(params["topicality"], best.signals, probabilities, jnp)
        probabilities = jnp.where((is_tagged | has_features)[:, None], probabilities, limited)
    if "incompleteness" in params:
        model = params["incompleteness"]
        inputs = calibration.build_incompleteness_inputs(network, best, jnp)
        incompleteness = jax.nn.sigmoid(jnp.sum(inputs * model["weights"], axis=1))
        probabilities *= jnp.where(model["is_enabled"] & is_tagged, incompleteness, 1)[:, None]
    return probabilities
