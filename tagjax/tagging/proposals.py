"""The tags that a model would add to the items of a file, for `apply` and `review`."""

import heapq
import re
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np

from tagjax.core.run import Run
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder
from tagjax.data.normalization import normalize_key
from tagjax.inference.scoring import allow_complete_items
from tagjax.tagging.results import Result
from tagjax.tagging.suggest import generate_results
from tagjax.tagging.tagger import Tagger

_URI = re.compile(r"[a-z][a-z0-9+.-]*://|urn:", re.IGNORECASE)


def rank_additions(
    tagger: Tagger,
    data: Dataset,
    rows: np.ndarray,
    k: int,
    min_score: float | None,
    run: Run,
    training_item_names: Sequence[str] | None = None,
) -> Iterator[tuple[int, Result]]:
    """Rank tags for some items, with scores that allow for a tagged item that lacks no tag.

    Args:
        tagger: the model.
        data: all items.
        rows: the indices of the items to score, in ascending order.
        k: the maximum number of suggestions for one item.
        min_score: suggestions that score less are omitted.
        run: the progress callback and the devices.
        training_item_names: what explanations call each training item. None requests none.

    Returns:
        An iterator of each element of `rows` with its result, in order.
    """
    # The correction for complete items affects every item that has a tag. It must not affect those
    # whose tags are all evidence-only. All others share one pass, and so one compiled program.
    evidence_only_mask = ~find_tagged_items(tagger.encoder, data) & (data.tags_per_item > 0)
    groups = [
        (rows[~evidence_only_mask[rows]], allow_complete_items(tagger.fitted)),
        (rows[evidence_only_mask[rows]], tagger.fitted),
    ]
    streams = []
    for group_rows, fitted in groups:
        if len(group_rows):
            items = data.take(group_rows)
            results = generate_results(
                fitted,
                tagger.encoder,
                items,
                k,
                min_score,
                run,
                training_item_names,
                rejections=tagger.rejections,
            )
            streams.append(zip(group_rows.tolist(), results, strict=True))
    return heapq.merge(*streams, key=itemgetter(0))


def find_tagged_items(encoder: Encoder, data: Dataset) -> np.ndarray:
    """Return bool[items]. An item whose tags are all evidence-only, like "inbox", is untagged."""
    tag_ids = encoder.find_tag_ids(data.tag_names)
    is_evidence_only = (tag_ids >= 0) & np.isneginf(encoder.popularity[tag_ids])
    return data.keep_tags(~is_evidence_only).tags_per_item > 0


def index_uris(encoder: Encoder, data: Dataset) -> dict[str, str]:
    """Return each tag's URI if `data` needs URIs and aliases hide them, and otherwise nothing."""
    file_uris = list(filter(_URI.match, data.tag_names))
    is_annif_corpus = any(report.form.startswith("Annif") for report in data.readings)
    if not is_annif_corpus and 2 * len(file_uris) <= len(data.tag_names):
        return {}
    alias_uris = list(filter(_URI.match, encoder.aliases))
    if not alias_uris:
        return {}
    uris: dict[str, str] = {}
    # The file's spelling precedes the aliases', which format 1 stored in lower case.
    for uri in (*filter(_URI.match, encoder.tag_names), *file_uris, *alias_uris):
        tag_id = encoder.tag_index.get(normalize_key(uri))
        if tag_id is not None:
            uris.setdefault(encoder.tag_names[tag_id], uri)
    return uris
