"""Subject indexing of library records (TIB-SID): blend against Annif's Omikuji Bonsai.

Each system is trained by its own command on the training records, with the subjects as its
vocabulary, and scored on the dev records. Times and peak memory are those of that command.

    python -m experiments.library_records DIRECTORY [--annif EXECUTABLE] [--embedder NAME]
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tagjax
from experiments.common import print_markdown_table
from tagjax.inference.batching import map_batches
from tagjax.inference.metrics import compute_hits
from tagjax.ops.platform import jit

RANK_COUNT = 20
ANNIF_PROJECT = """
[bonsai]
name = Omikuji Bonsai
language = de
backend = omikuji
analyzer = snowball(german)
vocab = subjects
cluster_balanced = False
cluster_k = 100
max_depth = 3
min_df = 2
ngram = {ngram_length}
"""
PUNKT_FILES = ("collocations.tab", "sent_starters.txt", "abbrev_types.txt", "ortho_context.tab")


def read_records(path, count):
    """Return the records of a file, or a seeded sample of `count` of them."""
    with gzip.open(path, "rt", encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    rows = np.random.default_rng(0).permutation(len(records))[:count]
    return [records[row] for row in np.sort(rows)]


def write_json_lines(path, objects):
    path.write_text("".join(f"{json.dumps(value)}\n" for value in objects))
    return path


def run_command(arguments, directory, **environment):
    """Run a command in `directory`, and return its wall time, CPU time and peak memory as cells."""
    log_path = directory / "command.log"
    start_time = time.perf_counter()
    with log_path.open("w") as log:
        process = subprocess.Popen(
            arguments, cwd=directory, env=os.environ | environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{arguments} failed:\n{log_path.read_text()[-2_000:]}")
    wall_seconds, cpu_seconds = time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime
    return [f"{wall_seconds:.0f}", f"{cpu_seconds:.0f}", f"{usage.ru_maxrss * 1024 / 1e9:.1f}"]


def compute_quality(rankings, records):
    """Return the means over the records of F1@5 and nDCG@20, as cells."""
    discounts = 1 / np.log2(np.arange(RANK_COUNT) + 2)
    scores = []
    for ranking, record in zip(rankings, records, strict=True):
        subjects = set(record["tags"])
        hits = np.array([subject in subjects for subject in ranking], float)
        f1 = 2 * hits[:5].sum() / (5 + len(subjects))
        scores.append((f1, hits @ discounts[: len(hits)] / discounts[: len(subjects)].sum()))
    return [f"{mean:.4f}" for mean in np.mean(scores, axis=0)]


def compute_candidate_recall(tagger, items):
    """Return the mean fraction of an item's tags that are among the candidates that blend ranks."""
    true_tags = tagger.encoder.encode_all_tags(items)
    queries = tagger.encoder.encode(items)
    queries.tags.data[:] = 0
    queries.tags.eliminate_zeros()
    select = jit(lambda params, batch: tagger.model.candidates(params, batch).ids)
    ids = map_batches(lambda batch, _: select(tagger.params, batch), queries)
    return np.mean(compute_hits(ids, true_tags).sum(axis=1) / np.diff(true_tags.indptr))


def run_blend(train, dev, subjects_path, embedder, directory):
    train_path = write_json_lines(directory / "train.jsonl", train)
    command = [sys.executable, "-m", "tagjax", "train", train_path, "-o", "model.tagjax"]
    command += ["--vocabulary", subjects_path, *(["--embedder", embedder] if embedder else [])]
    costs = run_command(
        command,
        directory,
        PYTHONPATH=str(Path(tagjax.__file__).parents[1]),
        JAX_COMPILATION_CACHE_DIR=str(directory / "empty-cache"),
    )
    tagger = tagjax.load(directory / "model.tagjax")
    texts = {key + "s": [record[key] for record in dev] for key in ("title", "text")}
    results = tagger.suggest_all(tagjax.Dataset.from_lists([[]] * len(dev), **texts), RANK_COUNT)
    quality = compute_quality([result.tags for result in results], dev)
    items = tagjax.Dataset.from_lists([record["tags"] for record in dev], **texts)
    return ["blend", *quality, f"{compute_candidate_recall(tagger, items):.4f}", *costs]


def run_annif(train, dev, subjects_path, executable, ngram_length, directory):
    (directory / "projects.cfg").write_text(ANNIF_PROJECT.format(ngram_length=ngram_length))
    # Annif would download NLTK's sentence splitter. With empty tables it knows no abbreviation.
    punkt_directory = directory / "nltk" / "tokenizers" / "punkt_tab" / "english"
    punkt_directory.mkdir(parents=True)
    for name in PUNKT_FILES:
        (punkt_directory / name).touch()
    write_json_lines(directory / "annif-train.jsonl", map(convert_to_annif, train))
    (directory / "dev").mkdir()
    dev_paths = [directory / "dev" / f"{row}.txt" for row in range(len(dev))]
    for path, record in zip(dev_paths, dev, strict=True):
        path.write_text(convert_to_annif(record)["text"], encoding="utf-8")

    def run(*arguments):
        return run_command([executable, *arguments], directory, NLTK_DATA=str(directory / "nltk"))

    run("load-vocab", "subjects", subjects_path)
    costs = run("train", "bonsai", "annif-train.jsonl")
    run("index", "bonsai", "dev", "--limit", str(RANK_COUNT))
    outputs = (path.with_suffix(".annif").read_text(encoding="utf-8") for path in dev_paths)
    rankings = [re.findall(r"^<(.*?)>", output, re.MULTILINE) for output in outputs]
    return ["Annif, Omikuji Bonsai", *compute_quality(rankings, dev), "", *costs]


def convert_to_annif(record):
    subjects = [{"uri": uri} for uri in record["tags"]]
    return {"text": f"{record['title']} ¤ {record['text']}", "subjects": subjects}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="has train.jsonl.gz, dev.jsonl.gz, subjects.csv")
    parser.add_argument("--annif", help="the annif executable, with the omikuji extra")
    parser.add_argument("--annif-ngrams", type=int, default=2, help="Annif's setting ngram")
    parser.add_argument("--embedder", help="blend's embedder")
    parser.add_argument("--no-blend", action="store_true", help="run only Annif")
    parser.add_argument("--train-count", type=int, help="use a sample of the training records")
    parser.add_argument("--dev-count", type=int, help="use a sample of the dev records")
    options = parser.parse_args()
    train = read_records(options.data / "train.jsonl.gz", options.train_count)
    dev = read_records(options.data / "dev.jsonl.gz", options.dev_count)
    inputs = (train, dev, (options.data / "subjects.csv").resolve())
    table = [["", "F1@5", "nDCG@20", "Candidate recall", "Training s", "CPU s", "Peak GB"]]
    with tempfile.TemporaryDirectory() as name:
        if not options.no_blend:
            table.append(run_blend(*inputs, options.embedder, Path(name)))
            print_markdown_table(table)
        if options.annif:
            table.append(run_annif(*inputs, options.annif, options.annif_ngrams, Path(name)))
            print_markdown_table(table)


if __name__ == "__main__":
    main()
