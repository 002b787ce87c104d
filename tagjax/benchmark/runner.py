"""`tagjax.bench`: timing the workloads on JAX's default device."""

import gc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import jax

from tagjax.benchmark.cases import CaseGrid, check_count
from tagjax.benchmark.hardware import measure_device_rates, track_memory
from tagjax.benchmark.timing import summarize_times, time_calls
from tagjax.benchmark.workload import Workload
from tagjax.core.compilation import record_compilations
from tagjax.core.model import Model
from tagjax.core.run import Run
from tagjax.core.versions import describe_environment
from tagjax.devices import mesh
from tagjax.errors import DivergenceError, TagjaxError


def bench(
    workload: str | Sequence[str] = (),
    *,
    model: str | Model | Sequence[str | Model] = (),
    size: str | Sequence[str] = (),
    items: int | None = None,
    tags: int | None = None,
    batch_size: int | Sequence[int] = (),
    compute: Literal["float32", "bfloat16"] = "float32",
    devices: int | Literal["all"] = 1,
    sweep: bool = False,
    repeats: int = 5,
    run: Run = Run(),
) -> dict[str, Any]:
    """Time workloads on synthetic data, and check their answers.

    `workload`, `model`, `size` and `batch_size` each take one value or a list.

    Args:
        workload: a workload's name, or one word of it. The default is all but blend's.
        model: a model or its registered name. Its workloads replace the standard ones.
        size: "small", "paper" or "large". The default is "paper", and on an accelerator also
            "large" unless `items`, `tags` or `sweep` is given.
        items: replaces the size's number of items.
        tags: replaces the size's number of tags.
        batch_size: the items in a training step, or the queries in a call of top-k.
        compute: the type of an autoencoder's dense products.
        devices: also time training and top-k on 2, 4, ... up to this many devices.
        sweep: time a training epoch at each precision and at several batch sizes.
        repeats: the minimum number of timed calls of each workload.
        run: supplies the progress callback.

    Returns:
        What `tagjax bench --json` prints: the environment, the device's measured "rates", and a
        row in "workloads" for each case. A row's "status" is "ok", "wrong" or "out of memory".

    Raises:
        TagjaxError: an argument is invalid. Nothing has been timed then.
    """
    check_count("repeats", repeats)
    if devices != "all":
        check_count("devices", devices)
    sizes = _to_list(size) or ["paper"]
    if jax.default_backend() != "cpu" and not (size or items or tags or sweep):
        sizes.append("large")
    device_count = mesh(None if devices == "all" else devices).size
    grid = CaseGrid(sizes, items, tags, _to_list(batch_size), compute, device_count, sweep)
    cases = grid.list_cases(_to_list(workload), _to_list(model))
    rates = measure_device_rates(small=sizes == ["small"])
    rows = []
    for index, case in enumerate(cases):
        run.report("benchmarking", index, len(cases))
        # The rates are those of one device, so they limit only a row that uses one.
        case_rates = rates if case.description["devices"] == 1 else None
        rows.append(case.description | _measure_workload(case.build, repeats, case_rates))
        gc.collect()
    add_scaling_efficiency(rows)
    return describe_environment() | {
        "compilation_cache": _is_compilation_cache_enabled(),
        "compute": compute,
        "rates": rates,
        "workloads": rows,
    }


def add_scaling_efficiency(rows: Sequence[dict[str, Any]]) -> None:
    """Add the strong-scaling efficiency t₁ / (n · tₙ) to each row that uses n > 1 devices.

    Args:
        rows: result rows, in which those of a workload on several devices follow that on one.
            A row gets no "scaling_efficiency" unless both statuses are "ok".
    """
    baseline: dict[str, Any] = {}
    for row in rows:
        if row["devices"] == 1:
            baseline = row
        elif row["status"] == baseline["status"] == "ok":
            row["scaling_efficiency"] = baseline["seconds"] / (row["devices"] * row["seconds"])


def _measure_workload(
    build: Callable[[], Workload], repeats: int, rates: Mapping[str, float] | None
) -> dict[str, Any]:
    try:
        with track_memory() as memory:
            workload = build()
            with record_compilations() as compilations:
                workload.run()
            seconds, answer = time_calls(workload.run, repeats)
        error = workload.compute_error(answer)
    except DivergenceError as failure:
        return {"status": "wrong", "message": str(failure)}
    except (MemoryError, jax.errors.JaxRuntimeError, TagjaxError) as failure:
        if not _is_out_of_memory(failure):
            raise
        return {"status": "out of memory"}
    row: dict[str, Any] = summarize_times(seconds) | {
        "status": "ok" if error <= workload.tolerance else "wrong",
        "compile_seconds": compilations.seconds,
        "programs": compilations.program_count,
        "peak_bytes": memory.peak_bytes,
        "precision": workload.precision,
        "error": error,
        "tolerance": workload.tolerance,
    }
    if rates and workload.traffic_bytes:
        bound, limit_seconds = workload.compute_limit(rates)
        row |= {
            "flops": workload.flops,
            "traffic_bytes": workload.traffic_bytes,
            "bound": bound,
            "share_of_limit": limit_seconds / row["seconds"],
        }
    return row


def _is_out_of_memory(failure: Exception) -> bool:
    markers = ("RESOURCE_EXHAUSTED", "of memory")
    return isinstance(failure, MemoryError) or any(marker in str(failure) for marker in markers)


def _is_compilation_cache_enabled() -> bool:
    options = jax.config.values
    return bool(options["jax_enable_compilation_cache"] and options["jax_compilation_cache_dir"])


def _to_list(value: Any) -> list[Any]:
    """Wrap a single value, or remove the duplicates from a list or a tuple."""
    return list(dict.fromkeys(value)) if isinstance(value, list | tuple) else [value]
