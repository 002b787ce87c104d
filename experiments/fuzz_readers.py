"""Mutation fuzzing of every reader and editor, seeded with the files in tests/cases.

    python -m experiments.fuzz_readers [--seconds 600] [FORMAT...]

A finding is an exception other than TagjaxError, an input that takes over five CPU seconds, or a
single small mutation that loses more than two rows with no message. Each is saved with its seed.
"""

import argparse
import io
import logging
import random
import shutil
import signal
import tempfile
import time
import traceback
import zipfile
from collections import Counter, defaultdict
from pathlib import Path

from tagjax import TagjaxError
from tagjax.data.read_options import ReadOptions
from tagjax.io.editing.editor import Editor
from tagjax.io.editing.verification import VerificationError
from tagjax.io.formats.registry import find_format, read_table
from tagjax.io.sources import open_sources
from tagjax.tagging.changes import Change, apply_changes, read_changes

CASES = Path(__file__).parent.parent / "tests" / "cases"
CHANGE_LIST = "change_list"
TIMEOUT_SECONDS = 5
MAX_ROWS_PER_MUTATION = 2
TOKENS = [
    *"\"',;|\t\n\r\0\\ {}[]()<>@#%&=:-*!?/`0",
    *("\r\n", '""', "\ufeff", "\u2028", "\x85", "\x1f", "é", "北", "😀", "²", "\\ud800", "&#0;"),
    *("\n---\n", "<!--", "<![CDATA[", "```", "_x000D_", "-1", "1e999", "99999999999999999999"),
    *("null", "NaN", "none", "__label__", "ER  - ", "@data", "&a ", "*a", "!!python/x "),
]
NEW_TAGS = ["new", "two words", "a, b", "a;b", 'q"q', "北京", "50%", "{x", "a: b", "#1", "<x>", "7"]


class FindingError(BaseException):
    """Not an Exception, so that no handler in a reader can catch it."""


class NoticeCounter(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += 1


def collect_seeds():
    """Return the input files and directories of all cases, by the name of their format module."""
    seeds = defaultdict(list)
    for path in sorted(CASES.glob("*/*/input*")):
        module = find_format(open_sources(path)[0])
        seeds[module.__name__.rpartition(".")[2]].append(path)
    seeds[CHANGE_LIST] = sorted(CASES.glob("writing/*/changes.csv"))
    return seeds


def mutate_locally(content, generator):
    """Insert a token, or overwrite or delete a few bytes."""
    start = generator.randrange(len(content) + 1)
    end = start + generator.choice([0, 0, 1, 1, 3])
    choices = [b"", generator.randbytes(1), *[generator.choice(TOKENS).encode()] * 3]
    return content[:start] + generator.choice(choices) + content[end:]


def mutate_widely(content, generator):
    """Apply several mutations, which may also truncate the content, or move or repeat a range."""
    for _ in range(generator.randint(2, 8)):
        start, other = (generator.randrange(len(content) + 1) for _ in range(2))
        piece, choice = content[start : start + generator.randint(1, 60)], generator.random()
        if choice < 0.05:
            content = content[:start]
        elif choice < 0.06:  # exposes quadratic patterns and deep recursion
            piece = generator.choice([piece[:6], generator.choice(TOKENS).encode()])
            content = content[:start] + piece * 20_000 + content[start:]
        elif choice < 0.3:
            content = content[:other] + piece + content[other:]
        else:
            content = mutate_locally(content, generator)
    return content


def write_mutant(seed_path, target, mutate, generator):
    """In a directory one file is mutated, and in a workbook one XML part."""
    if seed_path.is_dir():
        shutil.copytree(seed_path, target)
        path = generator.choice(sorted(path for path in target.rglob("*") if path.is_file()))
        path.write_bytes(mutate(path.read_bytes(), generator))
    elif seed_path.suffix == ".xlsx":
        output = io.BytesIO()
        with zipfile.ZipFile(seed_path) as archive, zipfile.ZipFile(output, "w") as copy:
            names = archive.namelist()
            chosen = generator.choice(names + [name for name in names if "sheet1" in name] * 8)
            for name in names:
                part = archive.read(name)
                copy.writestr(name, mutate(part, generator) if name == chosen else part)
        target.write_bytes(output.getvalue())
    else:
        target.write_bytes(mutate(seed_path.read_bytes(), generator))


def count_rows(path):
    return len(read_table(open_sources(path)[0], ReadOptions(), ()))


def draw_changes(data, generator):
    changes = []
    for item in generator.choices(range(len(data)), k=3):
        old_tag, new_tag = generator.choice(data.tag_names or ["x"]), generator.choice(NEW_TAGS)
        choices = [
            Change("", new_tag, item_index=item),
            Change("", old_tag, "remove", item_index=item),
            Change("", old_tag, "rename", new_tag),
        ]
        changes.append(generator.choice(choices))
    return changes


def run_input(name, path, min_row_count, notices, generator):
    """Read and edit one mutant, and return how far it got."""
    stage = "refused"
    try:
        if name == CHANGE_LIST:
            read_changes(path)
            return "read"
        notices.count = 0
        editor = Editor(path, ReadOptions())
        stage = "read"
        if min_row_count and not notices.count and count_rows(path) < min_row_count:
            raise FindingError("silent row loss")
        output = path.with_name(f"copy{path.suffix}")
        apply_changes(draw_changes(editor.data, generator), editor, output, skip_unwritable=True)
    except VerificationError:
        return "failed verification"
    except TagjaxError:
        return stage
    return "edited"


def raise_timeout(*_):
    raise FindingError("timeout")


def fuzz_format(name, seed_paths, arguments, notices):
    """Return the number of inputs by outcome. Equal findings are saved once."""
    row_counts = {path: count_rows(path) for path in seed_paths}
    outcomes, signatures = Counter(), set()
    deadline = time.process_time() + arguments.seconds
    while time.process_time() < deadline:
        label = f"{name}-{arguments.seed}-{outcomes.total()}"
        generator = random.Random(label)
        seed_path, is_local = generator.choice(seed_paths), generator.random() < 0.4
        min_row_count = row_counts[seed_path] - MAX_ROWS_PER_MUTATION if is_local else 0
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, seed_path.name)
            write_mutant(seed_path, path, mutate_locally if is_local else mutate_widely, generator)
            signal.setitimer(signal.ITIMER_PROF, TIMEOUT_SECONDS)
            try:
                outcomes[run_input(name, path, min_row_count, notices, generator)] += 1
            except (KeyboardInterrupt, SystemExit):
                raise
            except BaseException as error:  # includes a panic in a Rust extension
                outcomes["findings"] += 1
                frames = traceback.extract_tb(error.__traceback__)
                frame = next((f for f in reversed(frames) if "/tagjax/" in f.filename), frames[-1])
                signature = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
                if signature not in signatures:
                    signatures.add(signature)
                    shutil.copytree(directory, arguments.output / label, dirs_exist_ok=True)
                    print(f"{label}: {signature}: {str(error)[:120]}", flush=True)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("formats", nargs="*", help="modules of tagjax.io.formats; default: all")
    parser.add_argument("--seconds", type=float, default=600, help="CPU time per format")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path(tempfile.gettempdir(), "tagjax-fuzz"))
    arguments = parser.parse_args()
    logging.getLogger("tagjax").addHandler(notices := NoticeCounter())
    signal.signal(signal.SIGPROF, raise_timeout)
    seeds, finding_count = collect_seeds(), 0
    for name in arguments.formats or seeds:
        outcomes = fuzz_format(name, seeds[name], arguments, notices)
        finding_count += outcomes["findings"]
        details = ", ".join(f"{count:,} {outcome}" for outcome, count in sorted(outcomes.items()))
        print(
            f"{name}: {arguments.seconds:g} s, {outcomes.total():,} inputs: {details}", flush=True
        )
    raise SystemExit(bool(finding_count))


if __name__ == "__main__":
    main()
