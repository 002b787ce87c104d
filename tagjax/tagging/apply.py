"""Tagging without review: a change list of confident suggestions, applied to a copy of a file."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tagjax.core.fork import check_not_forked
from tagjax.core.run import Run
from tagjax.data.dataset import Dataset
from tagjax.data.read_options import ReadOptions
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.inference.scoring import (
    allow_complete_items,
    get_thresholds,
    select_item_thresholds,
)
from tagjax.io.editing.editor import Editor
from tagjax.io.files import FilePath
from tagjax.tagging.changes import Change, apply_changes
from tagjax.tagging.proposals import find_tagged_items, index_uris, rank_additions
from tagjax.tagging.query import check_count, check_min_score
from tagjax.tagging.tagger import Tagger

_MAX_LISTED_IDS = 10


class Added(NamedTuple):
    """A `tag` that was added to the item `id`, with the probability `score`."""

    id: str
    tag: str
    score: float


def apply(
    tagger: Tagger,
    path: FilePath,
    output: FilePath,
    max_tags: int = 3,
    min_score: float | None = None,
    untagged_only: bool = True,
    run: Run = Run(),
    precision: float | None = None,
    **options: Any,
) -> list[Added]:
    """Write a copy of a file with confident tags added, and log the items that remain untagged.

    Args:
        tagger: a tagger whose scores are probabilities.
        path: the items; "-" is standard input. The file is never changed.
        output: the path of the copy; "-" is standard output.
        max_tags: the maximum number of tags to add to one item.
        min_score: the minimum probability of an added tag, in place of the model's thresholds.
        untagged_only: whether to skip the items that have a tag other than an evidence-only one.
            If false, they are completed, with probabilities that allow for a complete item.
        run: the progress callback and the devices.
        precision: use the thresholds at which this fraction of the validation suggestions was
            correct; 0.75 by default.
        **options: the column options of `tagjax.read`.

    Returns:
        The tags that were added, in the order of the items.

    Raises:
        TagjaxError: an argument is invalid, or the copy cannot be written.
    """
    check_not_forked()
    check_count("max_tags", max_tags)
    thresholds = _select_thresholds(tagger, min_score, precision)
    editor = Editor(path, ReadOptions(**options), tagger.input_schema)
    editor.check_output(output)
    data = editor.data
    for report in data.readings:
        logger.warning(f"Read {report.summary()}")

    tagged_mask = find_tagged_items(tagger.encoder, data)
    min_scores = select_item_thresholds(thresholds, tagged_mask)
    if untagged_only:
        min_scores[tagged_mask] = np.inf
    rows, uris = np.flatnonzero(min_scores < np.inf), index_uris(tagger.encoder, data)
    changes = []
    for row, result in rank_additions(tagger, data, rows, max_tags, min_scores.min(), run):
        for tag, score in () if result.is_fallback else result:
            if score >= min_scores[row] and (not uris or tag in uris):
                changes.append(
                    Change(data.ids[row], uris.get(tag, tag), score=score, item_index=row)
                )

    applied = apply_changes(changes, editor, output, skip_unwritable=True)
    _log_unchanged_items(data, tagged_mask, applied, untagged_only)
    return [Added(change.id, change.tag, change.score or 0.0) for change in applied]


def _select_thresholds(
    tagger: Tagger, min_score: float | None, precision: float | None
) -> dict[str, float | None]:
    check_min_score(min_score, is_probability=True)
    if precision is not None:
        if min_score is not None:
            raise TagjaxError("min_score and precision both set the threshold. Give only one.")
        if not (isinstance(precision, Real) and 0 < float(precision) < 1):
            raise TagjaxError(f"precision must be above 0 and below 1, not {precision!r}.")
    thresholds = get_thresholds(allow_complete_items(tagger.fitted), precision)
    if thresholds is None:
        raise TagjaxError(
            f"This {tagger.name} model's precision was not measured, so its tags cannot be applied "
            "without review. Use `tagjax review`, or train blend on at least 100 tagged items."
        )
    return thresholds if min_score is None else dict.fromkeys(thresholds, min_score)


def _log_unchanged_items(
    data: Dataset, tagged_mask: np.ndarray, applied: list[Change], untagged_only: bool
) -> None:
    if untagged_only and tagged_mask.any():
        logger.warning(
            f"Skipped {format_count(int(tagged_mask.sum()), 'tagged item')}. To complete tagged "
            "items too, use --all-items (untagged_only=False)."
        )
    untagged_mask = ~tagged_mask
    untagged_mask[np.array([change.item_index for change in applied], int)] = False
    ids = data.ids[untagged_mask]
    if len(ids):
        listed_ids = ", ".join(f"{item_id:.40}" for item_id in ids[:_MAX_LISTED_IDS])
        remainder = f" and {len(ids) - _MAX_LISTED_IDS:,} more" * (len(ids) > _MAX_LISTED_IDS)
        logger.warning(
            f"Left {format_count(len(ids), 'item')} untagged: {listed_ids}{remainder}. "
            "`tagjax suggest` lists less confident tags for review."
        )
