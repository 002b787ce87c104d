"""The command line of `experiments.accelerator`."""

import argparse
import json
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from experiments.accelerator.jobs import JOBS, JobRunner
from experiments.accelerator.report import format_report
from experiments.accelerator.worker import WorkerError
from tagjax.io.files import atomic_write


def parse_arguments():
    parser = argparse.ArgumentParser(
        "python -m experiments.accelerator",
        description="Time tagjax on JAX's default device, beside PyTorch.",
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIRECTORY", help="for accelerator.{json,md}"
    )
    parser.add_argument("--only", action="append", choices=JOBS, help="a job to run; repeatable")
    parser.add_argument("--no-peers", action="store_true", help="skip PyTorch")
    parser.add_argument("--quick", action="store_true", help="small shapes on CPU, as a test")
    return parser.parse_args()


def write_results(results, output_directory):
    contents = {"json": json.dumps(results, indent=1) + "\n", "md": format_report(results)}
    for suffix, content in contents.items():
        with atomic_write(output_directory / f"accelerator.{suffix}") as file:
            file.write(content.encode())


def main():
    arguments = parse_arguments()
    if arguments.output:
        arguments.output.mkdir(parents=True, exist_ok=True)
    # Only the worker processes import JAX and PyTorch, and they inherit these variables.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    if arguments.quick:
        os.environ["JAX_PLATFORMS"] = "cpu"
        os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # compiling is most of its time
    use_peers = not arguments.no_peers and find_spec("torch") is not None
    runner = JobRunner(arguments.quick, use_peers)
    results = {"environment": runner.environment, "quick": arguments.quick, "jobs": {}}
    for name in dict.fromkeys(arguments.only or JOBS):
        started = time.perf_counter()
        try:
            result = runner.run_job(name)
        except WorkerError as error:
            result = {"status": "failed", "traceback": str(error)}
            print(error, file=sys.stderr)
        result["job_seconds"] = time.perf_counter() - started
        results["jobs"][name] = result
        print(f"{name}: {result['status']} after {result['job_seconds']:.0f} s", file=sys.stderr)
        if arguments.output:
            write_results(results, arguments.output)
    print(format_report(results))
    return int(any(result["status"] != "ok" for result in results["jobs"].values()))


if __name__ == "__main__":
    sys.exit(main())
