"""Learn blend's prior, and write it to tagjax/models/blend/prior_weights.tsv.

It fits the scorers on small samples of public data sets, and regresses held-out items' tags on the
signals. The cooking site is left out, for `blend_sizes` to test on. It takes about five minutes,
and as long again to embed the questions once. The signals are cached in runs/blend_prior.
"""

import csv
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize, special

import tagjax
from experiments.common import RUNS, print_markdown_table
from tagjax.data.splits import mask_tags
from tagjax.inference.batching import map_batches
from tagjax.inference.metrics import compute_hits
from tagjax.models.blend import prior
from tagjax.models.blend.fingerprints import find_training_items
from tagjax.models.blend.pipeline import Pipeline

EMBEDDER = "all-MiniLM-L6-v2"
SITES = ("biology", "crypto", "robotics")
MAX_ITEMS, TEST_COUNT, TAGGED_QUERY_COUNT = 2_000, 700, 300
PENALTY = 5.0

# Evidence for a tag may not get a negative weight, which would not transfer to other data.
POSITIVE_SIGNALS = """
    name_coverage mean_name_strength is_phrase_mentioned is_mentioned mention_count
    relative_mention_count is_in_title mention_precision max_stem_tfidf name_cosine_z_score
    name_cosine_gap name_cosine_excess embedding_regression centroid_cosine word_regression
    feature_regression tag_regression votes votes_sharpened max_name_similarity word_log_lift
    known_tag_mean_conditional word_mean_conditional word_max_cosine top_candidate_mean_conditional
    local_ridge_root local_votes max_name_strength
""".split()  # noqa: SIM905
FREE_SIGNALS = """
    name_word_count tag_frequency is_untagged hidden_tag_count max_content_cosine max_tag_cosine
""".split()  # noqa: SIM905
BOUNDS = {
    "retrieval_score": (0.3, np.inf),
    **dict.fromkeys(POSITIVE_SIGNALS, (0, np.inf)),
    **dict.fromkeys(["longer_name_strength", "title_tag_count"], (-np.inf, 0)),
    **dict.fromkeys([*FREE_SIGNALS, prior.BIAS_NAME], (-np.inf, np.inf)),
}


class Sample(NamedTuple):
    """A training set. `kind` is a value of the column "query" of the table."""

    source: str
    item_count: int
    kind: str
    has_vocabulary: bool = True


SAMPLES = [
    *(Sample(site, 0, kind) for site in SITES for kind in ("text", "embedding")),
    *(Sample(site, 20, kind) for site in SITES for kind in ("text", "embedding")),
    Sample("robotics", 50, "text", has_vocabulary=False),
    Sample("biology", 150, "text", has_vocabulary=False),
    Sample("robotics", 150, "text"),
    Sample("crypto", 500, "text"),
    Sample("crypto", 150, "embedding", has_vocabulary=False),
    Sample("biology", 150, "embedding"),
    Sample("robotics", 500, "embedding"),
    *(Sample(name, n, "no_text", False) for name in ("lastfm", "bibtex") for n in (20, 300)),
]


@cache
def load_source(source):
    """Return a Stack Exchange site, or a named data set without its text and labels."""
    if source in ("lastfm", "bibtex"):
        return replace(tagjax.datasets.load(source), titles=None, texts=None, labels=None)
    data = load_stackexchange()
    site = replace(data.take(np.flatnonzero(data.labels == source)), labels=None)
    return site.keep_tags(site.items_per_tag > 0)


@cache
def load_stackexchange():
    return tagjax.datasets.load("stackexchange")


@cache
def load_embedder():
    return tagjax.Embedder.load(EMBEDDER)


@jax.jit
def describe_batch(params, batch):
    left_out = find_training_items(params["fingerprint_index"], batch)
    described = Pipeline.from_params(params).describe_candidates(params, batch, left_out)
    return described.ids, described.signals


def compute_examples(sample):
    """Return the "hits" and "valid_mask" [Q, C] of held-out queries, and their signals by name."""
    data, rng = load_source(sample.source), np.random.default_rng(sample.item_count)
    rows = rng.permutation(MAX_ITEMS)
    encoder, items = tagjax.Encoder.fit(
        data.take(rows[TEST_COUNT:][: sample.item_count]),
        tagjax.models.Blend.inputs,
        vocabulary=tagjax.read_vocabulary(data.tag_names) if sample.has_vocabulary else None,
        embedder=load_embedder() if sample.kind == "embedding" else None,
    )
    params = jax.device_put(Pipeline().fit(items.select_tagged()))
    test_items = data.take(np.resize(rows[:TEST_COUNT], TEST_COUNT + TAGGED_QUERY_COUNT))
    is_cold = (np.arange(len(test_items)) < TEST_COUNT) & (data.inputs != {"tags"})
    all_tags = encoder.encode_all_tags(test_items)
    held = mask_tags(encoder.encode(test_items), rng, is_cold, all_tags=all_tags)
    ids, signals = map_batches(lambda batch, _: describe_batch(params, batch), held.queries)
    return signals | {"hits": compute_hits(ids, held.hidden), "valid_mask": ids >= 0}


@cache
def load_examples(sample):
    """Return the signals of `BOUNDS` [Q, C, F], and "hits" and "valid_mask"."""
    path = RUNS / "blend_prior" / f"{'-'.join(map(str, sample))}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, **compute_examples(sample))
    with np.load(path) as arrays:
        hits, valid_mask = arrays["hits"], arrays["valid_mask"]
        signals = [
            arrays.get(name, np.full(hits.shape, name == prior.BIAS_NAME)) for name in BOUNDS
        ]
    return np.stack(signals, axis=-1, dtype=np.float32), hits, valid_mask


def fit_weights(samples, kind):
    """Return float[2, F], the "small" and "large" weights of a bounded logistic regression.

    The samples without text are part of every fit, so that known tags and features get weights.
    """
    blocks = []
    for sample in samples:
        if sample.kind in (kind, "no_text"):
            signals, hits, valid_mask = load_examples(sample)
            size_weights = np.float32(prior.compute_size_weights(sample.item_count))
            blocks.append((size_weights, signals[valid_mask], hits[valid_mask]))

    def compute_loss(flat_weights):
        weights = flat_weights.reshape(2, -1)
        loss, gradient = PENALTY * np.sum(weights**2) / 2, PENALTY * weights
        for size_weights, signals, hits in blocks:
            logits = signals @ np.float32(size_weights @ weights)
            loss += np.sum(np.logaddexp(0, logits) - logits * hits, dtype=np.float64)
            gradient += np.outer(size_weights, (special.expit(logits) - hits) @ signals)
        return loss, gradient.ravel()

    start, bounds = np.zeros(2 * len(BOUNDS)), 2 * list(BOUNDS.values())
    result = optimize.minimize(compute_loss, start, jac=True, bounds=bounds, options={"maxcor": 50})
    return result.x.reshape(2, -1)


def write_table():
    with prior.WEIGHTS_PATH.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(["query", "signal", "small", "large"])
        for kind in ("no_text", "text", "embedding"):
            weights = fit_weights(SAMPLES, kind).round(2) + 0.0  # without negative zeros
            rows = zip(BOUNDS, *weights, strict=True)
            writer.writerows([kind, *row] for row in rows if any(row[1:]))


def report_held_out_sites():
    """Print each sample's cold P@1 under a prior that was learnt without its site."""
    table = [["site", "items", "kind", "vocabulary", "retrieval score", "prior"]]
    for site in SITES:
        others = [sample for sample in SAMPLES if sample.source != site]
        weights = {kind: fit_weights(others, kind) for kind in ("text", "embedding")}
        for sample in (sample for sample in SAMPLES if sample.source == site):
            signals, hits, valid_mask = (array[:TEST_COUNT] for array in load_examples(sample))
            logits = signals @ (
                prior.compute_size_weights(sample.item_count) @ weights[sample.kind]
            )
            best = np.where(valid_mask, logits, -np.inf).argmax(axis=1)
            precisions = hits[:, 0].mean(), hits[np.arange(TEST_COUNT), best].mean()
            table.append([*sample, *(f"{precision:.3f}" for precision in precisions)])
    print_markdown_table(table)


if __name__ == "__main__":
    write_table()
    report_held_out_sites()
