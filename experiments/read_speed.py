"""The time and memory of reading and editing files.

    python -m experiments.read_speed csv [--baseline CHECKOUT]   a million rows, against pandas
    python -m experiments.read_speed growth                      ten times the rows, in each format

Each job runs in a process of its own, after a warm-up on a small file, so imports are not timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.common import print_markdown_table
from experiments.synthetic_files import WRITERS, make_items

REPOSITORY = Path(__file__).parent.parent
WARM_UP_ROWS = 100
JOBS = {
    "read": "tagjax.read(path)",
    "apply": "tagjax.apply_changes(changes, path, f'{path}.{time.time_ns()}{Path(path).suffix}')",
    # The same job in pandas: parse, split the cells, and number the items and the folded tags.
    "pandas": """table = pandas.read_csv(path, dtype=str, keep_default_na=False)
    tags = table.iloc[:, -1].str.split(",").explode()
    table.iloc[:, 0].factorize()[0][tags.index], tags.str.strip().str.lower().factorize()""",
}
WORKER = """
import json, logging, re, sys, time, {library}
from pathlib import Path
logging.disable()
def run_job(path, changes):
    {job}
def get_peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
run_job(*sys.argv[1:3])
base, seconds, peaks = get_peak_bytes(), [], []
for _ in range({rounds}):
    start = time.{clock}()
    run_job(*sys.argv[3:5])
    seconds.append(time.{clock}() - start)
    peaks.append(get_peak_bytes() - base)
assert "jax" not in sys.modules
print(json.dumps([min(seconds), peaks[0]]))
"""


def measure_job(job, small_paths, paths, arguments, checkout=REPOSITORY, rounds=2):
    """Return the best time in seconds, and the growth of the peak resident set in bytes."""
    library = "pandas" if job == "pandas" else "tagjax"
    script = WORKER.format(library=library, job=JOBS[job], rounds=rounds, clock=arguments.clock)
    command = [sys.executable, "-P", "-c", script, *small_paths, *paths]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, env=environment))


def write_additions(path, ids, count):
    """Write a change list that adds one of 1,000 tags to each of `count` random items."""
    rng = np.random.default_rng(0)
    tags = np.char.add("tag-", rng.integers(0, 1_000, count).astype(str))
    pd.DataFrame({"id": rng.choice(ids, count), "tag": tags}).to_csv(path, index=False)
    return path


def make_csv_tables(row_count):
    items = make_items(row_count)
    cells = [", ".join(tags) for tags in items.tags]
    return {
        "id, title, tags": {"id": items.ids, "title": items.titles, "tags": cells},
        "id, tags": {"id": np.arange(row_count), "tags": cells},
        "item-tag pairs": {
            "item_id": [items.ids[row // 5] for row in range(row_count)],
            "tag": [tags[0] for tags in items.tags],
        },
    }


def compare_csv(directory, arguments):
    counts = [arguments.rows // 100, arguments.rows // 10]
    header = ["columns", "read s", "baseline s", "pandas s", "pandas / read"]
    rows = [[*header, *(f"apply {count:,} / read" for count in counts)]]
    small_tables = make_csv_tables(WARM_UP_ROWS)
    for name, columns in make_csv_tables(arguments.rows).items():
        paths, ids = [directory / "small.csv", directory / "large.csv"], []
        for path, table in zip(paths, [small_tables[name], columns], strict=True):
            pd.DataFrame(table).to_csv(path, index=False)
            ids.append(np.array(next(iter(table.values()))))
        small = [paths[0], write_additions(directory / "few.csv", ids[0], 10)]
        large = [paths[1], directory / "changes.csv"]
        read_seconds, _ = measure_job("read", small, large, arguments, rounds=3)
        baseline = ""
        if arguments.baseline:
            seconds, _ = measure_job("read", small, large, arguments, arguments.baseline, rounds=3)
            baseline = f"{seconds:.2f}"
        pandas_seconds, _ = measure_job("pandas", small, large, arguments, rounds=1)
        row = [name, f"{read_seconds:.2f}", baseline, f"{pandas_seconds:.2f}"]
        row.append(f"{pandas_seconds / read_seconds:.1f}×")
        for count in counts:
            write_additions(large[1], ids[1], count)
            row.append(f"{measure_job('apply', small, large, arguments)[0] / read_seconds:.1f}×")
        rows.append(row)
    print(f"{arguments.rows:,} rows; pandas {pd.__version__}")
    print_markdown_table(rows)


def measure_growth(directory, arguments):
    rows = [["format", "job", "rows", "s", "MiB", "10× rows: time", "10× rows: memory"]]
    for name in arguments.formats or WRITERS:
        write_file, row_count, is_editable = WRITERS[name]
        paths = []
        for count in (WARM_UP_ROWS, row_count // 10, row_count):
            path = directory / f"{count}-{name}"
            ids = write_file(path, make_items(count))
            paths.append([path, write_additions(directory / f"{count}.csv", ids, count // 10)])
        for job in ["read", "apply"][: 1 + is_editable]:
            tenth = measure_job(job, paths[0], paths[1], arguments)
            seconds, peak_bytes = measure_job(job, paths[0], paths[2], arguments)
            ratios = [f"{seconds / tenth[0]:.1f}×", f"{peak_bytes / max(tenth[1], 2**20):.1f}×"]
            rows.append([name, job, f"{row_count:,}", f"{seconds:.2f}", peak_bytes >> 20, *ratios])
    print_markdown_table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiment", choices=["csv", "growth"])
    parser.add_argument("formats", nargs="*", help=f"for growth: some of {', '.join(WRITERS)}")
    parser.add_argument("--baseline", type=Path, help="another checkout of tagjax to time")
    parser.add_argument("--rows", type=int, default=10**6)
    parser.add_argument("--clock", choices=["perf_counter", "process_time"], default="perf_counter")
    arguments = parser.parse_args()
    experiment = compare_csv if arguments.experiment == "csv" else measure_growth
    with tempfile.TemporaryDirectory() as directory:
        experiment(Path(directory), arguments)


if __name__ == "__main__":
    main()
