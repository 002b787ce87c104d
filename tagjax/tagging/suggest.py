"""Scoring a `Dataset` and converting the rankings to `Result`s."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tagjax.core.run import Progress, Run
from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.inference.scoring import FittedModel, Ranking, rank_tags
from tagjax.tagging.explain import build_explanations
from tagjax.tagging.learning.item_keys import ItemKeys
from tagjax.tagging.learning.rejections import RejectionFilter
from tagjax.tagging.notices import InputNotices
from tagjax.tagging.results import POPULARITY_BASIS, Reason, Result, Suggestion

_TASK = "suggesting"
_CHUNK_SIZE = 10_000
# With a large k each result is large, so fewer are held at once.
_LARGE_K, _LARGE_K_CHUNK_SIZE = 100, 500


def generate_results(
    fitted: FittedModel,
    encoder: Encoder,
    data: Dataset,
    k: int,
    min_score: float | None = None,
    run: Run = Run(),
    training_item_ids: Sequence[str] | None = None,
    language: str | None = None,
    notices: InputNotices | None = None,
    rejections: RejectionFilter | None = None,
) -> Iterator[Result]:
    """Rank tags for each item, one chunk of items at a time, and log unknown tags and labels.

    Args:
        fitted: the model and its parameters.
        encoder: the model's encoder.
        data: the items.
        k: the maximum number of suggestions for one item.
        min_score: suggestions that score less are omitted.
        run: the progress callback and the devices.
        training_item_ids: the ids that explanations refer to. None requests no explanations.
        language: the language of the names of vocabulary entries.
        notices: collects the unknown tags and labels, if `data` is one part of a stream.
        rejections: the tags that were rejected on these or on similar items.

    Yields:
        One result for each item, in order.
    """
    names = encoder.get_display_names(language)
    queries = encoder.encode(data, run.report)
    unknown_tags = _select_unknown_tags(encoder, data)
    data_notices = notices or InputNotices(encoder)
    if unknown_tags is not None:
        data_notices.add_unknown_tags(unknown_tags.tag_names)
    if "label" in fitted.model.inputs and data.labels is not None and queries.label is not None:
        data_notices.add_unknown_labels(data.labels[(queries.label < 0) & (data.labels != "")])
    if notices is None:
        data_notices.log_totals()

    k = min(k, len(encoder.tag_names))
    chunk_size = _CHUNK_SIZE if k <= _LARGE_K else _LARGE_K_CHUNK_SIZE
    for start in range(0, len(data), chunk_size):
        rows = np.arange(start, min(start + chunk_size, len(data)))
        chunk = queries if len(rows) == len(data) else queries.take(slice(start, rows[-1] + 1))
        if rejections is None:
            ranking = rank_tags(fitted, chunk, k, run.mesh)
        else:
            rank_count = rejections.count_required_ranks(k, fitted.model.shortlist)
            ranking = rank_tags(fitted, chunk, rank_count, run.mesh)
            ranking = rejections.apply(ranking, ItemKeys.compute(data.take(rows)), chunk, k)
        if encoder.includes_unused_tags:  # a tag that no item has is not a popular one
            is_unused = ~ranking.informed[:, None] & (ranking.scores <= 0)
            ranking = ranking._replace(ids=np.where(is_unused, -1, ranking.ids))
        if min_score is not None:
            ranking = ranking._replace(ids=np.where(ranking.scores >= min_score, ranking.ids, -1))
        explanations = None
        if training_item_ids is not None:
            explanations = build_explanations(
                fitted, encoder, training_item_ids, data.take(rows), chunk, ranking.ids
            )
        bases = _list_bases(fitted.model.inputs, chunk, ranking)
        suggestions = _list_suggestions(encoder.tag_names, names, ranking)
        for index, row in enumerate(rows.tolist()):
            label = None if data.labels is None else data.labels[row]
            if not label and bases[index] and ranking.labels is not None:
                label = encoder.label_names[ranking.labels[index]]
            because = None if explanations is None else explanations[index]
            yield Result(
                id=data.ids[row],
                label=label or None,
                basis=bases[index] or [POPULARITY_BASIS],
                suggestions=next(suggestions),
                unknown_tags=[] if unknown_tags is None else unknown_tags.get_tags(row),
                because=because,
                reason_names=_name_reasons(encoder, names, because) if because and names else {},
            )
        run.report(_TASK, start + len(rows), len(data))


def accumulate_progress(parts: Iterable[Dataset], run: Run) -> Iterator[tuple[Dataset, Run]]:
    """Yield each of `parts` with a `run` whose count of suggested items includes earlier parts."""

    def report(offset: int, progress: Progress) -> None:
        shift = offset if progress.task == _TASK else 0
        run.report(progress.task, progress.done + shift, progress.total + shift, **progress.metrics)

    item_count = 0
    for data in parts:
        yield data, replace(run, progress=partial(report, item_count)) if item_count else run
        item_count += len(data)


def _list_bases(inputs: Sequence[str], queries: Encoded, ranking: Ranking) -> list[list[str]]:
    """For each query, the names of the inputs that the model used."""
    masks = {name: (queries.has_input(name) & ranking.informed).tolist() for name in inputs}
    return [[name for name in inputs if masks[name][row]] for row in range(len(queries))]


def _list_suggestions(
    tags: Sequence[str], names: Sequence[str] | None, ranking: Ranking
) -> Iterator[list[Suggestion]]:
    for tag_ids, scores in zip(ranking.ids.tolist(), ranking.scores.tolist(), strict=True):
        pairs = zip(tag_ids, scores, strict=True)
        if names is None:
            yield [Suggestion(tags[tag_id], score) for tag_id, score in pairs if tag_id >= 0]
        else:
            yield [
                Suggestion(tags[tag_id], score).with_name(names[tag_id])
                for tag_id, score in pairs
                if tag_id >= 0
            ]


def _name_reasons(
    encoder: Encoder, names: Sequence[str], because: dict[str, list[Reason]]
) -> dict[str, str]:
    tags = [name for reasons in because.values() for kind, name, _ in reasons if kind == "tag"]
    tag_ids = encoder.find_tag_ids(tags).tolist()
    return {tag: names[tag_id] for tag, tag_id in zip(tags, tag_ids, strict=True)}


def _select_unknown_tags(encoder: Encoder, data: Dataset) -> Dataset | None:
    """`data` with only the tags that the encoder lacks; None if there are none."""
    unknown_mask = (encoder.find_tag_ids(data.tag_names) < 0) & (data.items_per_tag > 0)
    return data.keep_tags(unknown_mask) if unknown_mask.any() else None
