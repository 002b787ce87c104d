"""Converting a model's explanations from ids to tags, query words and training item ids."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tagjax.data.batch import Encoded
from tagjax.data.dataset import Dataset
from tagjax.data.encoder import Encoder, tokenize_items
from tagjax.data.normalization import normalize_key
from tagjax.data.segmentation import list_display_words
from tagjax.data.tfidf import TfidfVectorizer
from tagjax.inference.scoring import FittedModel, explain_tags
from tagjax.tagging.results import Reason

_KINDS = ("tag", "word", "item")

# Function words of English, German, French, Spanish, Italian, Portuguese and Dutch. A model may
# use them, but they tell a reader nothing.
_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doesn don each for from had has have he her here him his how i if in
    into is isn it its just ll m may me might more most much must my no nor not of off on once only
    or other our out over re s same she should so some such t than that the their them then there
    these they this those through to too under until up us ve very was we were what when where
    which while who whom why will with without would you your
    auf aus bei das dem den der des die ein eine einem einen einer es für ich im ist mit nicht oder
    sich sie sind und von wie zu zum zur
    au aux avec ce cette dans de du en est et il je l la le les ne ou par pas pour qu que qui se
    sont sur un une
    al como con del el las lo los para pero por su una y
    che della di e gli non per è ao da dos em na não o os um uma
    dat een het ik met niet op te van voor zijn
    """.split()  # noqa: SIM905
)


def build_explanations(
    fitted: FittedModel,
    encoder: Encoder,
    training_item_ids: Sequence[str],
    items: Dataset,
    queries: Encoded,
    tag_ids: np.ndarray,
) -> list[dict[str, list[Reason]]]:
    """Explain the suggestions for some items.

    Args:
        fitted: a model that is an `Explainer`, and its parameters.
        encoder: the model's encoder.
        training_item_ids: the ids of the tagged training items.
        items: the items, whose own text supplies the words.
        queries: `items`, encoded.
        tag_ids: int[items, k], the suggested tags, -1 for padding.

    Returns:
        For each item, the reasons with a positive weight for each suggested tag's name.
    """
    sources = explain_tags(fitted, queries, tag_ids)
    source_ids = {kind: sources[kind].ids.tolist() for kind in _KINDS if kind in sources}
    source_weights = {kind: sources[kind].weights.tolist() for kind in source_ids}
    words_by_item = _index_query_words(encoder.vectorizer, items)

    def find_name(kind: str, source_id: int, row: int, tag: str) -> str | None:
        if kind == "tag":
            return encoder.tag_names[source_id]
        if kind == "item":
            return training_item_ids[source_id]
        word = words_by_item[row].get(source_id)
        return None if word in _STOP_WORDS and word != normalize_key(tag) else word

    def list_reasons(row: int, rank: int, tag: str) -> list[Reason]:
        reasons = []
        for kind, ids in source_ids.items():
            # Several columns can belong to one word, such as its prefix and its stem.
            totals: Counter[str] = Counter()
            for source_id, weight in zip(
                ids[row][rank], source_weights[kind][row][rank], strict=True
            ):
                name = find_name(kind, source_id, row, tag) if weight > 0 else None
                if name is not None:
                    totals[name] += weight
            reasons += [Reason(kind, name, weight) for name, weight in totals.most_common()]
        return reasons

    explanations = []
    for row, suggested_ids in enumerate(tag_ids.tolist()):
        tags = {rank: encoder.tag_names[i] for rank, i in enumerate(suggested_ids) if i >= 0}
        explanations.append({tag: list_reasons(row, rank, tag) for rank, tag in tags.items()})
    return explanations


def _index_query_words(vectorizer: TfidfVectorizer | None, items: Dataset) -> list[dict[int, str]]:
    """For each item and column, its first word among those that count most towards the column."""
    if vectorizer is None:
        return [{}] * len(items)
    tokens = tokenize_items(vectorizer.analyzer, items)
    if vectorizer.analyzer.subwords:
        tokens = tokens.split_words(list_display_words)
    # Selecting each item's entries separately would take most of the time.
    word_map = vectorizer.map_words(tokens.words)
    token_indices, entries = word_map.list_entries(tokens.ids)
    columns, weights = word_map.columns[entries], word_map.weights[entries]
    words = np.array(tokens.words, object)[tokens.ids[token_indices]]
    words_by_item = []
    for start, end in pairwise(token_indices.searchsorted(tokens.offsets[::2]).tolist()):
        order = start + np.argsort(-weights[start:end], kind="stable")[::-1]
        words_by_item.append(dict(zip(columns[order].tolist(), words[order].tolist(), strict=True)))
    return words_by_item
