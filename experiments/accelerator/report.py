"""The results as Markdown."""

from experiments.accelerator.jobs import JOBS, ColdJob, RepeatJob, TimedJob
from tagjax.benchmark.report import format_heading, format_milliseconds, format_shape
from tagjax.errors import format_count
from tagjax.evaluation.tables import format_markdown_table


def format_report(results):
    """Return the device's description, a table of the jobs, and a table of every peer variant."""
    jobs = results["jobs"]
    header = ["job", "tagjax", "compiling", "of the limit", "best PyTorch", "speed-up", "note"]
    rows = [[_format_title(name, job), *_format_cells(name, job)] for name, job in jobs.items()]
    sections = [format_heading(results["environment"]) + ".\n"]
    if results["quick"]:
        sections.append("This is a quick test on small shapes. Its times are not results.\n")
    sections.append(format_markdown_table([header, *rows]))
    peer_rows = [
        [_format_title(name, job), variant, *_format_peer_cells(peer)]
        for name, job in jobs.items()
        for variant, peer in job.get("peers", {}).items()
    ]
    if peer_rows:
        peer_header = ["job", "peer", "PyTorch", "time", "error", "status"]
        sections.append(format_markdown_table([peer_header, *peer_rows]))
    else:
        sections.append("No PyTorch peer was run.\n")
    return "\n".join(sections)


def _format_title(name, result):
    title = JOBS[name].title
    return f"{title}, {format_shape(result['shape'])}" if "shape" in result else title


def _format_cells(name, result):
    if result["status"] == "failed":
        return ["failed", "", "", "", "", _summarize_traceback(result)]
    program_count = format_count(len(result["programs"]), "program")
    compiling = f"{result['compile_seconds']:.1f} s, {program_count}"
    match JOBS[name]:
        case TimedJob():
            fraction = f"{result['limit_seconds'] / result['seconds']:.0%} {result['bound']}"
            note = "" if result["status"] == "ok" else f"wrong: error {result['error']:.0e}"
            return [_format_time(result), compiling, fraction, *_format_best_peer(result), note]
        case ColdJob():
            note = result["data"]
            if "warm_seconds" in result:
                note += f"; {result['warm_seconds']:.1f} s once compiled"
            return [f"{result['seconds']:.1f} s", compiling, "", "", "", note]
        case RepeatJob():
            note = f"{result['data']}; {result['same_scores']:.2%} have identical scores"
            return [f"{result['same_tags']:.2%}", "", "", "", "", note]


def _format_best_peer(result):
    correct_peers = [peer for peer in result["peers"].values() if peer["status"] == "ok"]
    if not correct_peers:
        return ["", ""]
    best = min(correct_peers, key=lambda peer: peer["seconds"])
    return [_format_time(best), f"{best['seconds'] / result['seconds']:.2f}×"]


def _format_peer_cells(peer):
    if peer["status"] == "failed":
        return ["", "", "", f"failed: {_summarize_traceback(peer)}"]
    return [peer["version"], _format_time(peer), f"{peer['error']:.0e}", peer["status"]]


def _format_time(result):
    return f"{format_milliseconds(result['seconds'])} ms"


def _summarize_traceback(result):
    lines = result["traceback"].strip().splitlines()
    exception_lines = [line for line in lines if "Error" in line and not line.startswith(" ")]
    return (exception_lines or lines)[-1][:200]
