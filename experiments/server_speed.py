"""The REST server: throughput against Annif, worst latency, memory, and a kill while learning.

    python -m experiments.server_speed --annif VENV [--only throughput latency] [--quick]

VENV is an environment with annif[omikuji], gunicorn, uvloop, httptools and NLTK's punkt_tab. Both
systems train on one Stack Exchange site, and get its last 1,000 questions as plain text, on
loopback. Annif has its fastest analyzer, no access log, and the better of one and two workers for
each core.
"""

import argparse
import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

import tagjax
from experiments import http_load
from experiments.common import print_markdown_table
from experiments.http_load import LOOPBACK, build_request, repeat_for, send_requests
from tagjax.core.compilation import record_compilations
from tagjax.data.text import strip_html
from tagjax.server.limits import MAX_LIMIT, MAX_TEXT_LENGTH

PROJECT, SITE = "questions", "biology"
QUERY_COUNT, CLIENT_COUNT, ROUND_COUNT = 1_000, 16, 3
MEASUREMENTS = ("throughput", "latency", "memory", "kill", "python")
ANNIF_PROJECT = f"""[{PROJECT}]
name={PROJECT}
language=en
backend=omikuji
analyzer=simple
vocab=tags
"""


def load_questions():
    """Return the plain texts and the tags."""
    data = tagjax.datasets.load("stackexchange")
    rows = np.flatnonzero(data.labels == SITE)
    texts = [" ".join(strip_html(f"{data.titles[row]} {data.texts[row]}").split()) for row in rows]
    return texts, [data.get_tags(row) for row in rows]


def train_models(texts, tags, directory, annif):
    """Train both systems concurrently, unless `directory` has their models."""
    training = None
    if annif and not (directory / "data" / "projects" / PROJECT / "omikuji-model").exists():
        uris = {tag: f"<http://example.org/{tag}>" for item_tags in tags for tag in item_tags}
        corpus = [
            f"{text}\t{' '.join(map(uris.get, item_tags))}\n"
            for text, item_tags in zip(texts, tags, strict=True)
        ]
        (directory / "projects.cfg").write_text(ANNIF_PROJECT)
        (directory / "tags.tsv").write_text("".join(f"{uri}\t{tag}\n" for tag, uri in uris.items()))
        (directory / "corpus.tsv").write_text("".join(corpus))
        program = annif / "bin" / "annif"
        options = {"cwd": directory, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run(
            [program, "load-vocab", "-L", "en", "tags", "tags.tsv"], check=True, **options
        )
        training = subprocess.Popen([program, "train", PROJECT, "corpus.tsv"], **options)
    if not (directory / f"{PROJECT}.tagjax").exists():
        data = tagjax.Dataset.from_lists(tags, texts=texts)
        tagjax.train(data).save(directory / f"{PROJECT}.tagjax")
    if training and training.wait():
        raise RuntimeError("annif train failed. Is NLTK's punkt_tab installed?")


def start_annif(annif, directory, worker_count):
    command = [annif / "bin" / "gunicorn", "annif:create_app()", "--workers", worker_count]
    command += ["--worker-class", "uvicorn.workers.UvicornWorker", "--preload", "--keep-alive", 60]
    command += ["--no-control-socket"]
    return http_load.start_server(
        lambda port: [*command, "--bind", f"{LOOPBACK}:{port}"],
        cwd=directory,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def build_suggest_request(text, **options):
    return build_request(f"/v1/projects/{PROJECT}/suggest", urlencode({"text": text, **options}))


def measure_throughput(servers, requests, seconds):
    rounds = {name: [] for name in servers}
    for round_seconds in [seconds / 3] + [seconds] * ROUND_COUNT:  # the first round warms up
        for name, server in servers.items():
            start_time, start_cpu = time.perf_counter(), server.get_cpu_seconds()
            latencies = send_requests(server, repeat_for(requests, round_seconds), CLIENT_COUNT)
            rate = len(latencies) / (time.perf_counter() - start_time)
            cpu_milliseconds = 1e3 * (server.get_cpu_seconds() - start_cpu) / len(latencies)
            percentiles = 1e3 * np.percentile(latencies, [50, 99])
            rounds[name].append([rate, *percentiles, cpu_milliseconds])
    medians = {name: np.median(values[1:], axis=0) for name, values in rounds.items()}
    header = [f"{CLIENT_COUNT} clients", "requests/s", "median ms", "p99 ms", "CPU ms a request"]
    rows = [[name, *(f"{value:,.1f}" for value in values)] for name, values in medians.items()]
    print_markdown_table([header, *rows])
    rate = medians.pop("tagjax")[0]
    if medians:
        print(f"tagjax / Annif's best: {rate / max(row[0] for row in medians.values()):.2f}\n")


def measure_latency(server, texts, requests):
    """Each unusual request is sent once, to a server that has not seen its like."""
    book = " ".join(texts)
    lengths = (10, 1_000, 10_000, MAX_TEXT_LENGTH // 2, MAX_TEXT_LENGTH)
    cases = {f"{length:,} characters": {"text": book[:length]} for length in lengths}
    cases |= {f"limit {k:,}": {"text": texts[0], "limit": k} for k in (1, 17, 100, MAX_LIMIT)}
    cases["limit 100, explained"] = {"text": texts[0], "limit": 100, "explain": "true"}
    cases["longest text, largest limit"] = {"text": book[-MAX_TEXT_LENGTH:], "limit": MAX_LIMIT}
    seconds, cpu_seconds = {}, {}
    for name, form in cases.items():
        start_cpu = server.get_cpu_seconds()
        (seconds[name],) = send_requests(server, [build_suggest_request(**form)])
        cpu_seconds[name] = server.get_cpu_seconds() - start_cpu
    ordinary = send_requests(server, requests)
    median = statistics.median(ordinary)
    seconds = {"median question": median, "slowest question": max(ordinary)} | seconds
    rows = [
        [name, f"{1e3 * value:.1f}", f"{value / median:.1f}"] for name, value in seconds.items()
    ]
    print_markdown_table([["1 client", "ms", "× median"], *rows])
    print(f"Most CPU time of one request: {1e3 * max(cpu_seconds.values()):.0f} ms\n")


def measure_memory(server, texts, request_count):
    """Every request has a new word, and the limits vary."""
    requests = (
        build_suggest_request(f"{text} word{index}", limit=1 + index % 20)
        for index, text in enumerate(itertools.cycle(texts))
    )
    rows, step_size = [["requests", "MB", "slowest / median"]], request_count // 5
    for step in range(1, 6):
        latencies = send_requests(server, itertools.islice(requests, step_size), CLIENT_COUNT)
        ratio = max(latencies) / statistics.median(latencies)
        rows.append([f"{step * step_size:,}", f"{server.get_megabytes():.0f}", f"{ratio:.1f}"])
    print_markdown_table(rows)
    print()


def measure_kill(server, model_path, texts, requests, min_confirmed_count):
    """Four clients teach one new tag a request, and one suggests, until the server is killed."""
    tags_by_request, confirmed_tags, learn_latencies, suggest_latencies = {}, [], [], []
    for index, text in enumerate(texts):
        body = json.dumps([{"text": text, "subjects": [{"uri": f"new-tag-{index}"}]}])
        request = build_request(f"/v1/projects/{PROJECT}/learn", body, http_load.JSON)
        tags_by_request[request] = f"new-tag-{index}"

    def record_learning(request, seconds):
        confirmed_tags.append(tags_by_request[request])
        learn_latencies.append(seconds)
        if len(confirmed_tags) == min_confirmed_count:
            delay = np.random.default_rng().uniform(0, min(seconds, 3))
            asyncio.get_running_loop().call_later(delay, server.process.kill)

    async def run_clients():
        learn_requests = iter(tags_by_request)
        clients = [http_load.run_client(server, learn_requests, record_learning) for _ in range(4)]
        clients.append(
            http_load.run_client(
                server, itertools.cycle(requests), lambda _, value: suggest_latencies.append(value)
            )
        )
        for outcome in await asyncio.gather(*clients, return_exceptions=True):
            if not isinstance(outcome, ConnectionError | asyncio.IncompleteReadError):
                raise RuntimeError(f"A client ended with {outcome!r} before the kill.")

    asyncio.run(run_clients())
    lost_tags = set(confirmed_tags) - set(tagjax.load(model_path).encoder.tag_names)
    print(f"Killed after {len(confirmed_tags)} confirmed new tags; {len(lost_tags)} were lost.")
    print(f"learn: median {statistics.median(learn_latencies):.1f} s")
    median, p99, slowest = 1e3 * np.percentile(suggest_latencies, [50, 99, 100])
    print(f"suggest meanwhile: median {median:.1f} ms, p99 {p99:.1f} ms, max {slowest:.1f} ms")


def measure_python_api(model_path, texts):
    """The first call with each k and text length, after one call with k = 5."""
    tagger, book = tagjax.load(model_path), " ".join(texts)
    cases = {f"k = {k:,}": {"text": texts[0], "k": k} for k in (1, 7, 21, 100, 1_000)}
    cases |= {f"{n:,} characters": {"text": book[:n]} for n in (10, 10_000, MAX_TEXT_LENGTH)}
    rows = [["Tagger.suggest", "ms", "explained, ms"], *([name] for name in cases)]
    for explain in (False, True):
        tagger.suggest(text=texts[1], explain=explain)
        for row, options in zip(rows[1:], cases.values(), strict=True):
            start_time = time.perf_counter()
            with record_compilations() as log:
                tagger.suggest(**options, explain=explain)
            row.append(f"{1e3 * (time.perf_counter() - start_time):.1f}")
            assert not log.programs, options
    print_markdown_table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--annif", type=Path, help="Annif's virtual environment")
    parser.add_argument("--only", nargs="+", choices=MEASUREMENTS, default=MEASUREMENTS)
    parser.add_argument("--directory", type=Path, help="keeps the trained models between runs")
    parser.add_argument("--quick", action="store_true", help="fewer requests")
    arguments = parser.parse_args()
    annif = (
        arguments.annif.resolve() if arguments.annif and "throughput" in arguments.only else None
    )

    texts, tags = load_questions()
    queries = texts[-QUERY_COUNT:]
    requests = [build_suggest_request(text) for text in queries]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory = arguments.directory or scratch
        directory.mkdir(exist_ok=True)
        train_models(texts[:-QUERY_COUNT], tags[:-QUERY_COUNT], directory, annif)
        model_path = scratch / "served" / f"{PROJECT}.tagjax"
        model_path.parent.mkdir()
        (directory / model_path.name).copy(model_path)

        command = [sys.executable, "-m", "tagjax", "serve", model_path, "--learn", "--port"]
        server = stack.enter_context(http_load.start_server(lambda port: [*command, port]))
        servers = {"tagjax": server}
        for worker_count in (os.process_cpu_count(), 2 * os.process_cpu_count()) if annif else ():
            annif_server = stack.enter_context(start_annif(annif, directory, worker_count))
            servers[f"Annif, {worker_count} workers"] = annif_server
        for started in servers.values():
            http_load.wait_until_ready(started)

        if "latency" in arguments.only:
            measure_latency(server, texts, requests[: 100 if arguments.quick else None])
        if "throughput" in arguments.only:
            measure_throughput(servers, requests, 1 if arguments.quick else 2.5)
        if "memory" in arguments.only:
            measure_memory(server, queries, 2_500 if arguments.quick else 50_000)
        if "kill" in arguments.only:
            measure_kill(server, model_path, queries, requests, 1 if arguments.quick else 3)
        if "python" in arguments.only:
            measure_python_api(directory / model_path.name, texts)


if __name__ == "__main__":
    main()
