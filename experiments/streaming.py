"""Peak memory of `suggest --input` against the size of the file, and its latency on a pipe.

The model is `popularity`, so that the figures are those of reading and writing.

    python -m experiments.streaming [--quick]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tagjax

TEXT = "a question about bread, yeast and ovens " * 25


def write_queries(path, item_count):
    with path.open("w") as file:
        file.write("id,text,tags\n")
        file.writelines(f'q{i},"{TEXT}",t{i % 50}\n' for i in range(item_count))


def measure_file(command, path):
    """Return the peak resident memory in MB, and the seconds."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        [*command, path], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return usage.ru_maxrss / 1024, time.perf_counter() - start_time


def measure_pipe(command, line_count):
    """Return the median milliseconds between sending a line and receiving its result."""
    latencies = []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "-"], text=True, **pipes) as process:
        for index in range(line_count):
            start_time = time.perf_counter()
            print(json.dumps({"id": f"q{index}", "tags": "t1"}), file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["id"] == f"q{index}"
            latencies.append(time.perf_counter() - start_time)
    assert process.returncode == 0
    return 1000 * statistics.median(latencies)


def main():
    item_counts = (30_000, 120_000) if "--quick" in sys.argv else (50_000, 200_000, 800_000)
    with tempfile.TemporaryDirectory() as directory:
        model, path = Path(directory, "model.tagjax"), Path(directory, "queries.csv")
        items = tagjax.Dataset.from_lists([[f"t{i}"] for i in range(50)])
        tagjax.train(items, "popularity").save(model)
        command = [sys.executable, "-m", "tagjax", "suggest", model, "--input"]
        for item_count in item_counts:
            write_queries(path, item_count)
            megabytes, seconds = measure_file(command, path)
            size = path.stat().st_size / 1e6
            print(f"{size:,.0f} MB of CSV: peak memory {megabytes:,.0f} MB, {seconds:.1f} s")
        print(f"One line through a pipe: {measure_pipe(command, 100):.1f} ms")


if __name__ == "__main__":
    main()
