"""Speed and agreement of `Embedder.embed` and sentence-transformers' `encode`, on the CPU.

Both embed the same stackexchange questions at the model's own maximum length, in turns. The peer
runs in a process of its own, because it needs PyTorch and may have another Python.

    python -m experiments.embedding_speed --peer-python PYTHON [--quick]
"""

import argparse
import json
import subprocess
import sys
from functools import partial

import numpy as np

import tagjax
from experiments.common import print_markdown_table, time_interleaved
from tagjax.data.text import strip_html

ITEM_COUNTS = {"all-MiniLM-L6-v2": 192, "paraphrase-multilingual-MiniLM-L12-v2": 96}
PEER_PROGRAM = """
import json, sys
from sentence_transformers import SentenceTransformer

for line in sys.stdin:
    command, value = json.loads(line)
    if command == "load":
        model = SentenceTransformer(value, device="cpu", local_files_only=True)
    elif command == "encode":
        embeddings = model.encode(value, show_progress_bar=False)
    print(json.dumps(embeddings.tolist() if command == "fetch" else None), flush=True)
"""


def call_peer(process, command, value=None):
    print(json.dumps([command, value]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def compute_min_cosine(first, second):
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.min(np.sum(first * second, axis=1) / norms)


def compare(process, name, texts, rounds):
    """Return one row of the table. The first, untimed round compiles and gives the cosines."""
    embedder = tagjax.Embedder.load(name)
    call_peer(process, "load", embedder.name)
    implementations = {
        "tagjax": partial(embedder.embed, texts),
        "peer": partial(call_peer, process, "encode", texts),
    }
    embeddings = np.float64(implementations["tagjax"]())
    implementations["peer"]()
    cosine = compute_min_cosine(embeddings, np.array(call_peer(process, "fetch")))
    seconds = time_interleaved(implementations, rounds, warm_up=False)
    rates = [f"{len(texts) / seconds[key]:.1f}" for key in implementations]
    return [name, len(texts), *rates, f"{seconds['peer'] / seconds['tagjax']:.2f}", f"{cosine:.8f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--peer-python", default=sys.executable, help="has sentence-transformers")
    parser.add_argument("--quick", action="store_true", help="one round on a few items")
    arguments = parser.parse_args()

    data = tagjax.datasets.load("stackexchange")
    items = data.take(np.random.default_rng(0).permutation(len(data))[: max(ITEM_COUNTS.values())])
    pairs = zip(items.titles, items.texts, strict=True)
    texts = [" ".join(strip_html(f"{title} {text}").split()) for title, text in pairs]
    rows = [["embedder", "items", "tagjax items/s", "peer items/s", "ratio", "minimum cosine"]]
    command = [arguments.peer_python, "-c", PEER_PROGRAM]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for name, count in ITEM_COUNTS.items():
            selected = texts[: 8 if arguments.quick else count]
            rows.append(compare(peer, name, selected, rounds=1 if arguments.quick else 2))
    print_markdown_table(rows)


if __name__ == "__main__":
    main()
