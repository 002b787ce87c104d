"""Time and peak memory of every command, each in a new process, and of every Python call."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from experiments.common import print_markdown_table, time_interleaved

INPUTS = {
    "small": {"items": "sample", "system": "SJAFFE", "users": "sample"},
    "large": {"items": "stackexchange", "system": "SBU_3DFE", "users": "movielens-small"},
}
RELEASED_COMMANDS = [
    "inspect items.jsonl",
    "train items.jsonl -o m",
    "suggest m --title bread",
    "suggest m --input items.jsonl -o out.jsonl",
    "apply m items.jsonl -o copy.jsonl --all-items",
    "evaluate items.jsonl --model ease",
    "tune items.jsonl --model ease --budget 2",
    "ldl {system} --model maxent",
    "simulate {users} --policy hybrid",
]
COMMANDS = [
    *RELEASED_COMMANDS,
    "convert items.jsonl -o converted.jsonl",
    "apply changes.csv items.jsonl -o changed.jsonl",
    "run experiment.toml -o results",
    "ldl {system} --model maxent --save learner",
]
# These are compared with a baseline at the small size only.
SMALL_COMMANDS = ["--help", "demo", "train items.jsonl -o n --model tr-aae --set epochs=10"]
WARM_COMMAND = "suggest m --title bread"
CALLS = [
    "data = tagjax.read('items.jsonl')",
    "tagger = tagjax.train(data)",
    "tagger.save('m')",
    "tagger = tagjax.load('m')",
    "tagger.suggest(title='bread')",
    "list(tagger.suggest_all(data))",
    "tagjax.apply(tagger, 'items.jsonl', 'copy.jsonl', untagged_only=False)",
    "tagjax.evaluate(data, 'ease')",
    "tagjax.tune(data, 'ease', 2)",
    "tagjax.distributions.cross_validate('{system}', 'maxent')",
    "tagjax.interactive.simulate('{users}', 'hybrid')",
    "tagjax.convert('items.jsonl', 'converted.jsonl')",
    "tagjax.apply_changes('changes.csv', 'items.jsonl', 'changed.jsonl')",
    "tagjax.run_experiment('experiment.toml', 'results')",
    "tagjax.distributions.train('{system}', 'maxent').save('learner')",
]
SCALE_CALLS = [
    "from tagjax.benchmark.synthetic import make_tag_matrix",
    "data = tagjax.read(make_tag_matrix({items}, 50_000, 12))",
    "tagger = tagjax.train(data)",
    "list(tagger.suggest_all(data.take(slice(0, 10_000))))",
]
EXPERIMENT = 'data = ["items.jsonl"]\nseeds = 2\n[models.ease]\npenalty = [10, 40]\n'
CHECKOUT = Path(__file__).resolve().parents[1]
# The peak is the process's so far, so it includes the earlier calls'.
CALL_TIMER = """
import json, resource, sys, time, tagjax
for call in sys.argv[1:]:
    started = time.perf_counter()
    exec(call)
    print(json.dumps([time.perf_counter() - started, resource.getrusage(0).ru_maxrss]))
"""


class Usage(NamedTuple):
    seconds: float
    peak_kibibytes: int
    cpu_seconds: float = 0.0

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_kibibytes * 1024 / 1e9:.1f} GB"


class Workspace:
    """A new working directory and an empty compilation cache, for the tagjax in `checkout`."""

    def __init__(self, root, checkout=CHECKOUT):
        self.directory = Path(tempfile.mkdtemp(dir=root))
        self.environment = os.environ | {"PYTHONPATH": str(checkout)}
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        if "TAGJAX_DATA" in os.environ:
            self.environment["TAGJAX_DATA"] = os.path.abspath(os.environ["TAGJAX_DATA"])
        self.omitted_options = ()
        self.reset_cache()
        self.time_python("-m", "compileall", "-q", str(checkout / "tagjax"))

    def reset_cache(self):
        self.environment["TAGJAX_CACHE"] = tempfile.mkdtemp(dir=self.directory)

    def time_python(self, *arguments):
        """Run Python in a new process, and return its `Usage`. Exit if it fails."""
        with tempfile.TemporaryFile() as output:
            started = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *arguments],
                stdout=output,
                stderr=output,
                cwd=self.directory,
                env=self.environment,
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                output.seek(0)
                sys.exit(f"{' '.join(arguments)} failed:\n{output.read().decode()}")
        return Usage(seconds, usage.ru_maxrss, usage.ru_utime + usage.ru_stime)

    def time_command(self, command):
        arguments = [word for word in command.split() if word not in self.omitted_options]
        return self.time_python("-m", "tagjax", *arguments)

    def read_output(self, *arguments):
        """Run Python in a new process, and return its standard output."""
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=self.directory, env=self.environment, text=True)

    def time_calls(self, calls):
        """Run Python statements in one new process, and return the `Usage` of each."""
        output = self.read_output("-c", CALL_TIMER, *calls)
        return [Usage(*json.loads(line)) for line in output.splitlines()]


def create_workspace(root, size):
    """Create a workspace with the items, an experiment, and a change to every tenth item."""
    workspace = Workspace(root)
    workspace.time_command(f"convert {INPUTS[size]['items']} -o items.jsonl")
    (workspace.directory / "experiment.toml").write_text(EXPERIMENT)
    with (workspace.directory / "items.jsonl").open("rb") as file:
        ids = [json.loads(line)["id"] for line in file]
    changes = "".join(f"{item_id},reviewed\n" for item_id in ids[::10])
    (workspace.directory / "changes.csv").write_text("id,tag\n" + changes, "utf-8")
    return workspace


def print_usage_table(title, row_names, usages_by_column):
    rows = zip(row_names, *usages_by_column.values(), strict=True)
    print_markdown_table([[title, *usages_by_column], *rows])


def time_interfaces(root, sizes):
    command_usages, call_usages = {}, {}
    for size in sizes:
        workspace = create_workspace(root, size)
        commands = [command.format(**INPUTS[size]) for command in COMMANDS]
        command_usages[size] = list(map(workspace.time_command, commands))
    print_usage_table("command", COMMANDS, command_usages)
    for size in sizes:
        calls = [call.format(**INPUTS[size]) for call in CALLS]
        call_usages[size] = create_workspace(root, size).time_calls(calls)
    print_usage_table("call", CALLS, call_usages)


def time_pair(workspaces, command, rounds, warm=False):
    """Return each workspace's median `Usage`. The order of the two alternates between rounds."""
    usages = {workspace: [] for workspace in workspaces}
    for index in range(rounds):
        for workspace in workspaces[:: -1 if index % 2 else 1]:
            workspace.reset_cache()
            if warm:
                workspace.time_command(command)
            usages[workspace].append(workspace.time_command(command))
    return [Usage(*map(statistics.median, zip(*runs, strict=True))) for runs in usages.values()]


def compare_with_baseline(root, size, baseline_checkout, rounds):
    current, baseline = create_workspace(root, size), Workspace(root, baseline_checkout)
    if "--all-items" not in baseline.read_output("-m", "tagjax", "apply", "--help"):
        baseline.omitted_options = ("--all-items",)  # the default of version 0.1
    (baseline.directory / "items.jsonl").hardlink_to(current.directory / "items.jsonl")
    commands = [command.format(**INPUTS[size]) for command in RELEASED_COMMANDS]
    commands += SMALL_COMMANDS if size == "small" else []
    rows = [[f"command, {size}", "baseline", "this checkout", "speed-up", "in CPU time"]]
    for command, warm in [*((command, False) for command in commands), (WARM_COMMAND, True)]:
        before, after = time_pair([baseline, current], command, rounds, warm)
        speedups = before.seconds / after.seconds, before.cpu_seconds / after.cpu_seconds
        name = f"{command}, with a warm cache" if warm else command
        rows.append([name, before, after, *(f"{speedup:.2f}×" for speedup in speedups)])
        print(*rows[-1], sep="; ", file=sys.stderr)
    print_markdown_table(rows)


def time_scaling(root):
    usages = {
        f"{count:,} items": Workspace(root).time_calls([c.format(items=count) for c in SCALE_CALLS])
        for count in (10**5, 10**6)
    }
    last_two = {column: usages[column][2:] for column in usages}
    print_usage_table("blend", ["train", "suggest for 10,000"], last_two)


def time_startup(root):
    workspace = create_workspace(root, "large")
    workspace.time_command("train items.jsonl -o m")
    workspace.time_command("train items.jsonl -o e --model ease")
    processes = {
        "import jax": partial(workspace.time_python, "-c", "import jax"),
        "tagjax --help": partial(workspace.time_command, "--help"),
        "tagjax suggest, blend": partial(workspace.time_command, "suggest m --title bread"),
        "tagjax suggest, ease": partial(workspace.time_command, "suggest e --tags bread"),
    }
    times = time_interleaved(processes)
    rows = [
        [name, f"{seconds:.2f}", f"{seconds / times['import jax']:.1f}×"]
        for name, seconds in times.items()
    ]
    print_markdown_table([["a new process", "s", "of import jax"], *rows])


def parse_arguments():
    parser = argparse.ArgumentParser("python -m experiments.interfaces", description=__doc__)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--scale", action="store_true", help="blend on up to a million items")
    modes.add_argument("--start", action="store_true", help="start-up, with a warm cache")
    modes.add_argument(
        "--baseline",
        type=Path,
        metavar="DIRECTORY",
        help="time the released commands in turns with another checkout's, from empty caches",
    )
    parser.add_argument("--size", choices=INPUTS, help="default: both")
    parser.add_argument("--rounds", type=int, default=1, help="for --baseline; gives the median")
    arguments = parser.parse_args()
    if arguments.baseline and not (arguments.baseline / "tagjax" / "__main__.py").is_file():
        parser.error(f"{arguments.baseline} is not a checkout of tagjax")
    return arguments


def main():
    arguments = parse_arguments()
    sizes = [arguments.size] if arguments.size else list(INPUTS)
    with tempfile.TemporaryDirectory() as root:
        if arguments.scale:
            time_scaling(root)
        elif arguments.start:
            time_startup(root)
        elif arguments.baseline:
            for size in sizes:
                compare_with_baseline(root, size, arguments.baseline.resolve(), arguments.rounds)
        else:
            time_interfaces(root, sizes)


if __name__ == "__main__":
    main()
