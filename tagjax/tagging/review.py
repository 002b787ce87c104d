"""Proposing tags for a file, as a change list that a person judges."""

import os
from collections import Counter
from typing import Any

import numpy as np

from tagjax.core.fork import check_not_forked
from tagjax.core.model import Explainer
from tagjax.core.run import Run
from tagjax.data.dataset import Dataset
from tagjax.datasets.resolve import resolve_dataset
from tagjax.errors import TagjaxError, format_count, logger
from tagjax.io.files import FilePath
from tagjax.tagging.change_rows import Change, format_title
from tagjax.tagging.changes import check_change_list_path, write_changes
from tagjax.tagging.proposals import find_tagged_items, index_uris, rank_additions
from tagjax.tagging.query import check_count, check_min_score
from tagjax.tagging.reasons import format_reason
from tagjax.tagging.tagger import Tagger
from tagjax.tagging.training_titles import find_training_titles

_DEFAULT_MIN_PROBABILITY = 0.1


def review(
    tagger: Tagger,
    data: Any,
    output: FilePath | None = None,
    max_tags: int = 5,
    min_score: float | None = None,
    untagged_only: bool = False,
    run: Run = Run(),
    **options: Any,
) -> list[Change]:
    """Propose tags for items, each with a reason, for a person to accept or reject.

    Args:
        tagger: any tagger.
        data: a path, a `Dataset`, or anything else that `tagjax.read` accepts. It is never changed.
        output: the change list to write, with an empty `accept` column: a name that ends in `.csv`
            or `.xlsx`, or "-" for standard output. None writes nothing.
        max_tags: the maximum number of proposals for one item.
        min_score: proposals that score less are omitted. By default, if the scores are
            probabilities, those below 0.1 are omitted, except an untagged item's best one.
        untagged_only: whether to skip the items that have a tag other than an evidence-only one.
        run: the progress callback and the devices.
        **options: the column options of `tagjax.read`.

    Returns:
        The proposals, in the order of the items, and best first for each item.

    Raises:
        TagjaxError: an argument is invalid, two items have one id, or `output` holds decisions.
    """
    check_not_forked()
    check_count("max_tags", max_tags)
    check_min_score(min_score, is_probability=tagger.thresholds is not None)
    inputs = [data] if isinstance(data, str | os.PathLike) else []
    if output is not None:
        check_change_list_path(output, inputs)
    items = resolve_dataset(data, input_schema=tagger.input_schema, **options)
    check_unique_ids(items)
    changes = _propose_changes(tagger, items, max_tags, min_score, untagged_only, run)
    if output is not None:
        write_changes(output, changes, inputs=inputs)
    return changes


def check_unique_ids(data: Dataset) -> None:
    """Raise a `TagjaxError` if two items of `data` have one id, before a person spends time."""
    for item_id, count in Counter(data.ids).most_common(1):
        if count > 1:
            raise TagjaxError(
                f"{data.name}: {count:,} items have the id or position {item_id!r}, so a change "
                "list could not tell them apart. Give each item its own id, or use --id-column."
            )


def _propose_changes(
    tagger: Tagger,
    data: Dataset,
    max_tags: int,
    min_score: float | None,
    untagged_only: bool,
    run: Run,
) -> list[Change]:
    encoder, model = tagger.encoder, tagger.model
    tagged_mask, uris = find_tagged_items(encoder, data), index_uris(encoder, data)
    rows = np.flatnonzero(~tagged_mask) if untagged_only else np.arange(len(data))
    titles = find_training_titles(tagger, data) if isinstance(model, Explainer) else None
    uses_default = min_score is None and tagger.thresholds is not None
    threshold = _DEFAULT_MIN_PROBABILITY if uses_default else -np.inf

    changes, uninformed_count = [], 0
    for row, result in rank_additions(tagger, data, rows, max_tags, min_score, run, titles):
        if result.is_fallback and model.inputs:
            uninformed_count += 1
            continue
        title = format_title(data, row)
        for rank, suggestion in enumerate(result):
            if suggestion.score < threshold and (rank > 0 or tagged_mask[row]):
                break
            tag = uris.get(suggestion.tag) if uris else suggestion.tag
            if tag is not None:
                prefix = "" if tag == suggestion.name else f"{suggestion.name}: "
                reason = prefix + format_reason(result, suggestion, has_titles=True)
                changes.append(
                    Change(data.ids[row], tag, "add", "", title, suggestion.score, reason)
                )
    if uninformed_count:
        logger.warning(
            f"{format_count(uninformed_count, 'item')} had no input that {tagger.name} knows, and "
            "got no proposal."
        )
    return changes
