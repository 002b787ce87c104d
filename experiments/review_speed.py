"""Time `review`, resuming, one decision, a page and a completion, on a small and a large file.

    python -m experiments.review_speed [--quick]

The model is blend, trained on 2,000 Stack Exchange questions. The files hold other questions, of
which every second has lost its tags. Requests go through the ASGI application, without a socket.
"""

import argparse
import csv
import logging
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from fastapi.testclient import TestClient

import tagjax
from experiments.common import print_markdown_table
from tagjax.data.vocabulary import TagVocabulary
from tagjax.server.app import create_app
from tagjax.server.completion import TagCompleter
from tagjax.server.review_session import ReviewSession
from tagjax.tagging.journal import JournalEntry, append_entry, get_journal_path
from tagjax.tagging.journal_merge import merge_journal

TRAINING_ITEM_COUNT = 2_000
REQUEST_COUNT = 50
VOCABULARY_SIZE = 100_000


def time_call(function):
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def format_median(functions):
    return f"{1000 * statistics.median(time_call(function)[0] for function in functions):.1f} ms"


def write_items(path, data):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "title", "text", "tags"])
        for row in range(len(data)):
            tags = "|".join(data.get_tags(row)) if row % 2 else ""
            writer.writerow([row + 1, data.titles[row], data.texts[row], tags])


def measure_file(tagger, model_path, items):
    changes_path = items.with_suffix(".changes.csv")
    review_seconds, changes = time_call(lambda: tagjax.review(tagger, items, changes_path))
    resume_seconds, session = time_call(lambda: ReviewSession(tagger, items, changes_path, {}))
    session.close()
    append_entry(changes_path, JournalEntry(changes[-1], "no"))
    merge_seconds, _ = time_call(lambda: merge_journal(changes_path))
    get_journal_path(changes_path).unlink()
    app = create_app(model_path, review=items, changes=changes_path)
    with TestClient(app, base_url="http://localhost") as client:
        sample = changes[:REQUEST_COUNT]
        bodies = [{"id": change.id, "tag": change.tag, "state": "accepted"} for change in sample]
        decision = format_median(partial(client.post, "/review/decisions", json=b) for b in bodies)
        queries = [{"tag": change.tag, "min_score": 0.2} for change in sample]
        page = format_median(partial(client.get, "/review/groups", params=q) for q in queries)
        download_seconds, _ = time_call(lambda: client.get("/review/copy").raise_for_status())
    assert tagjax.read_decisions(changes_path).accepted == [
        change._replace(score=round(change.score, 4)) for change in sample
    ]
    durations = (review_seconds, resume_seconds, merge_seconds, download_seconds)
    return [f"{len(changes):,}", decision, page, *(f"{seconds:.2f} s" for seconds in durations)]


def measure_completion(words):
    rng = np.random.default_rng(0)
    labels = [" ".join(pair) for pair in rng.choice(words, (VOCABULARY_SIZE, 2))]
    vocabulary = TagVocabulary([f"urn:{i}" for i in range(VOCABULARY_SIZE)], {"en": labels})
    encoder, _ = tagjax.Encoder.fit(tagjax.Dataset.from_lists([["urn:0"]]), ["tags"], vocabulary)
    build_seconds, completer = time_call(lambda: TagCompleter(encoder))
    prefixes = [label[: 1 + index % 5] for index, label in enumerate(labels[:REQUEST_COUNT])]
    median = format_median(partial(completer.complete, prefix) for prefix in prefixes)
    print(f"Completion over {VOCABULARY_SIZE:,} entries: {median}, after {build_seconds:.2f} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use smaller files")
    item_counts = (400, 1_000) if parser.parse_args().quick else (400, 40_000)
    logging.getLogger("tagjax").setLevel(logging.ERROR)
    data = tagjax.datasets.load("stackexchange")
    order = np.random.default_rng(0).permutation(len(data))
    tagger = tagjax.train(data.take(order[:TRAINING_ITEM_COUNT]))
    tagjax.review(tagger, data.take(order[:1_000]))  # compiles
    table = [["items", "rows", "decision", "page", "review", "resume", "merge", "download"]]
    with tempfile.TemporaryDirectory() as name:
        model_path = Path(name, "model.tagjax")
        tagger.save(model_path)
        for item_count in item_counts:
            items = Path(name, f"items-{item_count}.csv")
            write_items(items, data.take(order[-item_count:]))
            table.append([f"{item_count:,}", *measure_file(tagger, model_path, items)])
    print_markdown_table(table)
    measure_completion(data.tag_names)


if __name__ == "__main__":
    main()
