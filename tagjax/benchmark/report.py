"""One benchmark run as text. Nothing here needs JAX."""

from collections.abc import Mapping
from typing import Any

from tagjax.errors import format_count

Row = Mapping[str, Any]
BenchmarkRun = Mapping[str, Any]
Table = list[list[str]]

MEASUREMENT_HEADERS = ("ms", "quartiles", "compile s", "peak GB")


def format_heading(run: BenchmarkRun) -> str:
    """Describe the hardware of a run and its measured rates in one line.

    Args:
        run: the result of `tagjax.bench`.

    Returns:
        The line.
    """
    rates = {name: rate / 1e9 for name, rate in run["rates"].items()}
    details = [run.get("processor"), format_count(run["cores"], "host core")]
    details += [f"driver {run['driver']}"] if run.get("driver") else []
    details += [f"XLA_FLAGS={run['xla_flags']}"] if run.get("xla_flags") else []
    return (
        f"{run['device']} ({', '.join(filter(None, details))}), JAX {run['versions']['jax']}: "
        f"products at {rates['default']:,.0f} GFLOP/s ({rates['highest']:,.0f} at full precision, "
        f"{rates['bfloat16']:,.0f} in bfloat16), memory at {rates['memory']:,.0f} GB/s"
    )


def format_run_table(run: BenchmarkRun) -> Table:
    """Format a run's workloads.

    Args:
        run: the result of `tagjax.bench`.

    Returns:
        A header, and a row of cells for each workload. Scaling efficiency has a column only if
        some workload used several devices.
    """
    shows_scaling = any(row.get("devices", 1) > 1 for row in run["workloads"])
    scaling_header = ["scaling"] if shows_scaling else []
    table = [["workload", "shape", *MEASUREMENT_HEADERS, "of limit", *scaling_header, "error", ""]]
    for row in run["workloads"]:
        cells = [format_label(row), format_shape(row["shape"]), *format_measurements(row)]
        cells.append(f"{row['share_of_limit']:.0%} {row['bound']}" if "bound" in row else "")
        if shows_scaling:
            cells.append(f"{row['scaling_efficiency']:.0%}" if "scaling_efficiency" in row else "")
        cells.append(f"{row['error']:.0e}" if "error" in row else "")
        table.append([*cells, row["status"]])
    return table


def format_label(row: Row, with_size: bool = False) -> str:
    """Name a row, such as "tr-aae epoch, paper, batch 64, 2 devices".

    Args:
        row: one of a run's "workloads".
        with_size: include the size. The label is then unique in its run.

    Returns:
        The label.
    """
    parts = [row["name"], row["size"] if with_size else "", row.get("variant")]
    if row.get("devices", 1) > 1:
        parts.append(f"{row['devices']} devices")
    return ", ".join(filter(None, parts))


def format_measurements(row: Row) -> list[str]:
    """Return a row's cells under `MEASUREMENT_HEADERS`, which are empty if it was not timed."""
    if "seconds" not in row:
        return [""] * len(MEASUREMENT_HEADERS)
    return [
        format_milliseconds(row["seconds"]),
        "–".join(map(format_milliseconds, row["quartiles"])),
        f"{row['compile_seconds']:.1f}",
        f"{row['peak_bytes'] / 1e9:.1f}",
    ]


def format_shape(shape: Mapping[str, int]) -> str:
    """Return the lengths of a shape's dimensions, such as "9,385 × 7,383"."""
    return " × ".join(f"{length:,}" for length in shape.values())


def format_milliseconds(seconds: float) -> str:
    """Return `seconds` as a number of milliseconds, with at least three significant digits."""
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"
