"""The text analysis beside that of format 1: nearest items, mentions and CPU time.

Each data set is cut to 7,500 training and 2,500 validation items. The library records are read from
$TAGJAX_DATA/tib-sid. A run takes about half a minute.
"""

import argparse
import gzip
import json
import os
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import tagjax
from experiments.common import print_markdown_table
from tagjax.data.encoder import tokenize_items
from tagjax.data.tag_mentions import MentionFinder
from tagjax.data.text import TextAnalyzer
from tagjax.data.tfidf import TfidfVectorizer

NEIGHBOR_COUNT = 30
TRAINING_FRACTION = 0.75


def load_datasets():
    """Yield the name, the items and each tag's labels for each data set."""
    questions = tagjax.datasets.load("stackexchange")
    cooking = questions.take(np.flatnonzero(questions.labels == "cooking"))
    yield "cooking", cooking, [[tag] for tag in cooking.tag_names]

    directory = Path(os.environ["TAGJAX_DATA"], "tib-sid")
    vocabulary = tagjax.read_vocabulary(directory / "subjects.csv")
    with gzip.open(directory / "train.jsonl.gz") as file:
        all_records = list(map(json.loads, file))
    for language in ("de", "en"):
        records = [record for record in all_records if record["language"] == language]
        tags, titles, texts = ([r[key] for r in records] for key in ("tags", "title", "text"))
        data = tagjax.Dataset.from_lists(tags, titles=titles, texts=texts)
        labels = [vocabulary.list_labels(vocabulary.id_index[tag]) for tag in data.tag_names]
        yield f"tib-sid, {language}", data, labels


def score_neighbors(queries, vectors, tags):
    """Return the votes [queries, N] of the nearest items, weighted by their squared cosines."""
    cosines = (queries @ vectors.T).toarray()
    thresholds = np.partition(cosines, -NEIGHBOR_COUNT, axis=1)[:, [-NEIGHBOR_COUNT]]
    return (sparse.csr_array(cosines**2 * (cosines >= thresholds)) @ tags).toarray()


def measure_analyzer(analyzer, training, validation, labels):
    start_time = time.process_time()
    vectorizer, vectors = TfidfVectorizer.fit(
        analyzer, tokenize_items(analyzer, training), training.tags
    )
    tokens = tokenize_items(analyzer, validation)
    queries = vectorizer.transform(tokens).words
    tag_ids = np.repeat(np.arange(len(labels)), list(map(len, labels)))
    flat_labels = [label for tag_labels in labels for label in tag_labels]
    finder = MentionFinder(flat_labels, tag_ids, len(labels), analyzer=analyzer)
    mentions = finder.count_mentions(tokens)
    seconds = time.process_time() - start_time

    expected = validation.tags.toarray()
    top_tags = np.argpartition(-score_neighbors(queries, vectors.words, training.tags), 5)[:, :5]
    recall = np.mean(np.take_along_axis(expected, top_tags, 1).sum(axis=1) / expected.sum(axis=1))
    mentioned = (mentions.sign() * validation.tags).sum() / expected.sum()
    term_count = vectors.words.nnz / len(training)
    return [f"{recall:.3f}", f"{mentioned:.3f}", f"{term_count:.0f}", f"{seconds:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use 1,000 items")
    item_count = 1_000 if parser.parse_args().quick else 10_000
    rows = [["Data", "Analysis", "Recall@5", "Tags mentioned", "Terms an item", "CPU s"]]
    for name, data, labels in load_datasets():
        order = np.random.default_rng(0).permutation(len(data))[:item_count]
        parts = map(data.take, np.split(order, [int(TRAINING_FRACTION * item_count)]))
        training, validation = parts
        for analysis, subwords in (("format 1", False), ("current", True)):
            analyzer = TextAnalyzer(subwords=subwords)
            rows.append([name, analysis, *measure_analyzer(analyzer, training, validation, labels)])
    print_markdown_table(rows)


if __name__ == "__main__":
    main()
