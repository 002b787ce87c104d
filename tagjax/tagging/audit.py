"""Listing a collection's doubtful tags and likely synonyms, as a change list."""

import os
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from tagjax.core.fork import check_not_forked
from tagjax.core.run import Run
from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.files import FilePath
from tagjax.models.blend.leave_one_out import TagPredictions, predict_own_tags
from tagjax.models.blend.model import Blend
from tagjax.models.blend.ranker_data import MIN_RANKER_ITEMS, can_train_ranker
from tagjax.tagging.change_rows import Change, format_title
from tagjax.tagging.changes import check_change_list_path, write_changes
from tagjax.tagging.encoder_options import EncoderOptions
from tagjax.tagging.query import check_min_score
from tagjax.tagging.review import check_unique_ids
from tagjax.tagging.synonyms import Synonym, find_synonyms

DEFAULT_MIN_SCORE = 0.25
# With fewer items, the others do not show what the tag is for.
_MIN_TAG_ITEMS = 5
# A logistic fit of how often a doubt was a planted wrong tag, with 1% of the tags planted.
_DOUBT_SLOPE, _DOUBT_MIDPOINT = 0.5, 6.3
_MIN_ALTERNATIVE_LOGIT = -1.0


def audit(
    data: Any,
    output: FilePath | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    language: str | None = None,
    embedder: Any = None,
    seed: int = 0,
    run: Run = Run(),
    **options: Any,
) -> list[Change]:
    """Find tags that are probably wrong, and tags that probably mean the same.

    Args:
        data: a path, a `Dataset`, or anything else that `tagjax.read` accepts. It is never changed.
        output: the change list to write, with an empty `accept` column: a name that ends in `.csv`
            or `.xlsx`, or "-" for standard output. None writes nothing.
        min_score: changes with a lower confidence, from 0 to 1, are omitted.
        language: the code of the text's language, as for `tagjax.train`.
        embedder: a sentence-transformers model, as for `tagjax.train`. It also compares the
            meanings of the tags' names.
        seed: the random seed.
        run: the progress callback.
        **options: the column options of `tagjax.read`.

    Returns:
        A `remove` for each doubtful tag of an item, and a `rename` of the rarer of each two
        synonyms, most confident first.

    Raises:
        TagjaxError: an argument is invalid, no item has a tag, two items have one id, or `output`
            holds decisions.
    """
    check_not_forked()
    check_min_score(min_score, is_probability=True)
    inputs = [data] if isinstance(data, str | os.PathLike) else []
    if output is not None:
        check_change_list_path(output, inputs)
    encoder_options = EncoderOptions.resolve(None, language, embedder)
    items = resolve_dataset(data, **options)
    check_unique_ids(items)
    if not items.tags.nnz:
        raise TagjaxError(f"No item in {items.name} has a tag, so there is nothing to audit.")
    items = items.take(np.flatnonzero(items.tags_per_item))
    encoder, encoded = encoder_options.fit_encoder(items, Blend.inputs, False, run.report)

    synonyms = find_synonyms(encoded, min_score)
    changes = [_build_rename(synonym, encoded, encoder.tag_names) for synonym in synonyms]
    if can_train_ranker(encoded):
        params, _ = Blend().fit(jax.random.key(seed), encoded, run)
        predictions = predict_own_tags(params, encoded, run)
        scores = score_doubts(predictions, encoded.items_per_tag)
        # `apply` works in order, so a removal after the tag's rename would find nothing.
        rename_scores = np.zeros(encoded.n_tags)
        rename_scores[[synonym.rare for synonym in synonyms]] = [s.score for s in synonyms]
        is_listed = (scores >= min_score) & (scores > rename_scores[predictions.tags])
        for index in np.flatnonzero(is_listed):
            changes.append(_build_removal(predictions, index, scores[index], items, encoded))
    else:
        logger.warning(
            f"Finding doubtful tags needs {MIN_RANKER_ITEMS} items that have two tags, or a tag "
            "and text or features. Only synonyms are listed."
        )
    changes.sort(key=lambda change: -(change.score or 0))
    if output is not None:
        write_changes(output, changes, inputs=inputs)
    return changes


def score_doubts(predictions: TagPredictions, tag_counts: np.ndarray) -> np.ndarray:
    """Compare the chance that a tag was given by mistake with its leave-one-out odds.

    A mistake picks tag t with q(t) = (1 / N + count(t) / Σ count) / 2. The score is a logistic
    function of log q(t) − logit.

    Args:
        predictions: for P pairs of an item and one of its tags.
        tag_counts: int[N], the number of items with each tag.

    Returns:
        float[P], from 0 to 1. It is 0 for a tag that fewer than five items have.
    """
    mistake_rates = (1 / len(tag_counts) + tag_counts / tag_counts.sum()) / 2
    log_ratios = np.log(mistake_rates[predictions.tags]) - predictions.logits
    scores = expit(_DOUBT_SLOPE * (log_ratios - _DOUBT_MIDPOINT))
    return scores * (tag_counts[predictions.tags] >= _MIN_TAG_ITEMS)


def _build_rename(synonym: Synonym, encoded: Encoded, names: list[str]) -> Change:
    rare, frequent = names[synonym.rare], names[synonym.frequent]
    rare_count, frequent_count = encoded.items_per_tag[[synonym.rare, synonym.frequent]].tolist()
    evidence = ", and ".join(synonym.evidence or ["their items are somewhat similar"])
    reason = (
        f'{evidence[0].upper()}{evidence[1:]}. "{rare}" is on {format_count(rare_count, "item")}, '
        f'and "{frequent}" on {frequent_count:,}.'
    )
    return Change("", rare, "rename", frequent, "", synonym.score, reason)


def _build_removal(
    predictions: TagPredictions, index: int, score: float, items: Dataset, encoded: Encoded
) -> Change:
    assert encoded.names is not None
    names, row, tag = encoded.names.ids, int(predictions.rows[index]), predictions.tags[index]
    other_count = encoded.items_per_tag[tag] - 1
    reason = f"This item is unlike the {other_count:,} others with this tag"
    if encoded.mentions is not None and not encoded.mentions[row, tag]:
        reason += ", and its text does not name the tag"
    if predictions.alternative_logits[index] >= _MIN_ALTERNATIVE_LOGIT:
        reason += f'. "{names[predictions.alternatives[index]]}" fits better'
    title = format_title(items, row)
    return Change(items.ids[row], names[tag], "remove", "", title, float(score), reason + ".")
