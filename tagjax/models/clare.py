"""CLARE: Wang et al., "A Joint Approach to Label Classification and Tag Recommendation", 2017."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tagjax.core import memory
from tagjax.core.model import Info, Model, Space
from tagjax.core.run import Run
from tagjax.core.settings import setting
from tagjax.core.types import PaddedSparseRows, Params
from tagjax.data.batch import Batch, Encoded
from tagjax.errors import TagjaxError
from tagjax.inference.metrics import compute_selection_score, evaluate_model
from tagjax.inference.scoring import FittedModel
from tagjax.models.regression import CentredProblem, DesignMatrix, predict_linear
from tagjax.ops import admm
from tagjax.ops.linalg import exact_matmul
from tagjax.ops.sparse import pad_rows
from tagjax.training.fit import search_hyperparameter

_BETAS = tuple(2.0**power for power in range(-6, 7))
# Each α with a multiplier for the best ridge β: both penalties shrink W, so β falls as α rises.
_PENALTY_PATH = ((0.05, 1.0), (0.3, 0.5), (1.0, 0.5))
_DEFAULT_PATH_INDEX = 1
_MAX_EXPLANATION_WORDS = 5
_MAX_EXPLANATION_CANDIDATES = 256


@dataclass(frozen=True, kw_only=True)
class CLARE(Model):
    """One linear map W from words, features and embeddings X to the tag and label columns Y.

        minimise ‖XW − Y‖² + β‖W‖² + Σ_i Σ_j α‖W[i, g_j]‖₂

    The group g_j of label j contains the label's column and the columns of its tags, so a word has
    non-zero weights either for a whole group or for none of it.

    Attributes:
        alpha: the group penalty α. None selects it on the validation items.
        beta: the ridge penalty β. None selects it on the validation items.
        graph: the rule that assigns tags to groups; see `build_label_tag_graph`.
        max_features: the maximum number of columns of X.
        tol: the solver's tolerance for both relative residuals.
        max_steps: the solver's step limit.
    """

    alpha: float | None = setting(None, least=0)
    beta: float | None = setting(None, least=0)
    graph: Literal["frequency", "binary"] = "frequency"
    max_features: int = setting(5_000, least=1)
    tol: float = setting(1e-2, above=0)
    max_steps: int = setting(200, least=1)

    inputs: ClassVar[tuple[str, ...]] = ("text", "features", "label")
    uses_embeddings: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    space: ClassVar[Space] = {
        "graph": ("frequency", "binary"),
        "max_features": (2_500, 5_000, 8_000),
    }
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {"alpha": 0.3, "beta": 0.1, "graph": "binary"}
    }

    def fit(self, key: Array, data: Encoded, run: Run = Run()) -> tuple[Params, Info]:
        """Fit the tag columns on the tagged items and the label columns on the labelled ones.

        Args:
            key: unused; the fit is deterministic.
            data: the training items.
            run: supplies the validation items on which α and β are selected.

        Returns:
            The parameters, and diagnostics: "chosen" has α and β, "residuals" the solver's
            residuals as float[steps, 2], and "zeroed" the fraction of inactive groups.
        """
        labels = data.encode_labels_one_hot()
        pair_counts = (data.tags.T @ labels).toarray()
        tag_groups = build_label_tag_graph(pair_counts, self.graph)
        groups = np.vstack([tag_groups, np.eye(data.n_labels, dtype=bool)])
        layout, problems = self._factorise(data, labels, groups, run)
        tag_probabilities = (pair_counts / np.maximum(labels.sum(axis=0), 1)).T

        def build_params(weights: Array) -> Params:
            blocks = np.hsplit(np.asarray(weights), [data.n_tags] if len(problems) > 1 else [])
            intercepts = list(map(CentredProblem.compute_intercept, problems, blocks))
            return {
                "layout": layout,
                "groups": tag_groups,
                "tag_probabilities": tag_probabilities.astype(np.float32),
                "weights": jax.device_put(weights),
                "intercept": np.concatenate(intercepts).astype(np.float32),
            }

        factors = [problem.factor for problem in problems]
        penalties = self._list_penalties(factors, build_params, data, run)
        run.report("solving", 0, 1)
        path = self._solve_path(factors, groups, penalties)
        best_index = self._select_point(path, build_params, data, run)
        solution = jax.tree.map(lambda leaf: leaf[best_index], path)
        alpha, beta = penalties[best_index]
        if solution.status == admm.Status.NON_FINITE:
            raise TagjaxError(
                f"clare's solver produced a non-finite value at beta={beta:g}. Raise beta."
            )
        admm.warn_if_not_converged(solution)
        info = {
            "chosen": {"alpha": alpha, "beta": beta},
            "residuals": np.asarray(solution.history)[: int(solution.steps)],
            "zeroed": float(np.mean(np.asarray(solution.weights)[:, data.n_tags :] == 0)),
        }
        return build_params(solution.weights), info

    def score(self, params: Params, batch: Batch) -> Array:
        """Score every tag.

        For an item with a known label, the tag probabilities under that label replace those under
        the predicted label, and tags that never occurred with the label rank last.

        Args:
            params: the result of `fit`.
            batch: B items.

        Returns:
            float32[B, tags].
        """
        tag_scores, label_scores = self._predict_columns(params, batch)
        probabilities = params["tag_probabilities"]
        label_errors = jax.nn.one_hot(batch.label, len(probabilities)) - label_scores
        corrected_scores = tag_scores + exact_matmul(label_errors, probabilities)
        other_labels_only = (probabilities[batch.label] == 0) & probabilities.any(axis=0)
        has_label = (batch.label >= 0)[:, None]
        return jnp.where(has_label, corrected_scores - other_labels_only, tag_scores)

    def score_labels(self, params: Params, batch: Batch) -> Array:
        """Return the label columns of XW + b, float32[B, labels]."""
        _, label_scores = self._predict_columns(params, batch)
        return label_scores

    def explain(self, params: Params, batch: Batch, tags: Array) -> dict[str, PaddedSparseRows]:
        """Find the words that contribute most to the score of each suggestion.

        Args:
            params: the result of `fit`.
            batch: B items.
            tags: int32[B, k], the suggested tag ids.

        Returns:
            Under "word", word ids and their terms of the sum XW, each of shape [B, k, at most 5].
        """
        if batch.words is None:
            shape = (*tags.shape, 0)
            return {"word": PaddedSparseRows(jnp.zeros(shape, int), jnp.zeros(shape))}

        def select_top_words(words: PaddedSparseRows, tag_ids: Array) -> PaddedSparseRows:
            rows = params["layout"]["word_rows"][words.ids]
            contributions = params["weights"][rows, tag_ids[:, None]] * words.weights * (rows >= 0)
            values, indices = jax.lax.top_k(contributions, min(_MAX_EXPLANATION_WORDS, len(rows)))
            return PaddedSparseRows(words.ids[indices], values)

        words = pad_rows(batch.words, _MAX_EXPLANATION_CANDIDATES)
        return {"word": jax.vmap(select_top_words)(words, tags)}

    def _factorise(
        self, data: Encoded, labels: sparse.csr_array, groups: np.ndarray, run: Run
    ) -> tuple[Params, list[CentredProblem]]:
        """The layout of X, and one problem for all columns, or one each for tags and labels."""
        has_input = data.has_input("text") | data.has_input("features")
        tagged_rows = np.flatnonzero(has_input & data.has_input("tags"))
        labelled_rows = np.flatnonzero(has_input & (np.diff(labels.indptr) > 0))
        if not (len(tagged_rows) and len(labelled_rows)):
            raise TagjaxError(
                "clare needs text or features on some tagged items, and on some labelled ones. Add "
                "them, or choose another model, such as blend."
            )
        targets = sparse.hstack([data.tags, labels], "csr")
        design = DesignMatrix.select_columns(data, targets, self.max_features)
        width = design.column_count
        floats_per_feature = 5 * min(width, len(data)) + 16 * len(groups) + 5 * groups.sum()
        memory.require_memory(
            4.0 * width * floats_per_feature,
            f"clare on {width:,} features and {data.n_tags:,} tags",
            "Lower the setting max_features, or drop rare tags with --min-tag-count.",
        )
        run.report("factorising", 0, 1)
        if np.array_equal(tagged_rows, labelled_rows):
            return design.layout, [design.factorise(tagged_rows, targets)]
        tag_problem = design.factorise(tagged_rows, data.tags)
        return design.layout, [tag_problem, design.factorise(labelled_rows, labels)]

    def _list_penalties(
        self,
        factors: Sequence[admm.Factor],
        build_params: Callable[[Array], Params],
        data: Encoded,
        run: Run,
    ) -> list[tuple[float, float]]:
        """The (α, β) points to solve at. β is selected at α = 0, which has a closed form."""
        if self.beta is None:
            beta, _ = search_hyperparameter(
                self, lambda beta: build_params(admm.solve_ridge(factors, beta)), _BETAS, data, run
            )
            path = [(alpha, beta * multiplier) for alpha, multiplier in _PENALTY_PATH]
        else:
            beta = self.beta
            path = [(alpha, beta) for alpha, _ in _PENALTY_PATH]
        if self.alpha is not None:
            return [(self.alpha, beta)]
        return [path[_DEFAULT_PATH_INDEX]] if run.validation is None else path

    def _solve_path(
        self,
        factors: Sequence[admm.Factor],
        groups: np.ndarray,
        penalties: Sequence[tuple[float, float]],
    ) -> admm.Solution:
        alphas, betas = np.asarray(penalties, np.float32).T
        group_alphas = np.tile(alphas[:, None], (1, groups.shape[1]))
        pairs = admm.Pairs.from_groups(groups)
        path = admm.solve_path(factors, pairs, group_alphas, betas, self.tol, self.max_steps)
        return jax.device_get(path)  # indexing it on the device would compile a program per field

    def _select_point(
        self, path: admm.Solution, build_params: Callable[[Array], Params], data: Encoded, run: Run
    ) -> int:
        """The index of the point on `path` that is best on the validation items."""
        if run.validation is None or len(path.weights) == 1:
            return 0
        popularity = data.compute_popularity()
        scores = []
        for weights in path.weights:
            fitted = FittedModel(self, build_params(weights), popularity)
            scores.append(compute_selection_score(evaluate_model(fitted, run.validation)))
        return int(np.argmax(scores))

    def _predict_columns(self, params: Params, batch: Batch) -> list[Array]:
        """XW + b, split into the tag columns and the label columns."""
        columns = predict_linear(params["layout"], params["weights"], batch) + params["intercept"]
        return jnp.split(columns, [params["tag_probabilities"].shape[1]], axis=1)


def build_label_tag_graph(
    pair_counts: np.ndarray, rule: Literal["frequency", "binary"]
) -> np.ndarray:
    """Assign each tag to the groups of some labels.

    Args:
        pair_counts: [tags, labels], the number of items that have both.
        rule: "binary", the paper's, assigns a tag to every label that it occurs with. "frequency"
            assigns it to its most frequent label, and to any other with which it occurs at least
            twice and at least half as often as it would if tags and labels were independent.

    Returns:
        bool[tags, labels].
    """
    co_occurs = pair_counts > 0
    if rule == "binary":
        return co_occurs
    expected_counts = np.outer(pair_counts.sum(axis=1), pair_counts.sum(axis=0))
    expected_counts = expected_counts / max(pair_counts.sum(), 1)
    is_most_frequent = pair_counts == pair_counts.max(axis=1, keepdims=True)
    is_frequent = (pair_counts >= 2) & (pair_counts >= expected_counts / 2)
    return co_occurs & (is_most_frequent | is_frequent)
