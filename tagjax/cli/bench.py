"""`tagjax bench`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from tagjax.cli.options import Json
from tagjax.cli.terminal import print_json, print_line, print_table, print_to_stderr, show_progress
from tagjax.errors import TagjaxError


def bench(
    run_files: Annotated[
        list[Path] | None, Argument(metavar="[RUN.json]...", help="For --compare: saved runs.")
    ] = None,
    device: Annotated[
        Literal["cpu", "gpu", "tpu"] | None, Option(help="Default: JAX's default device.")
    ] = None,
    workload: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A workload, or one word of its name. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Time this model's training and top-k instead. Repeatable."),
    ] = None,
    size: Annotated[
        list[str] | None,
        Option(help="small, paper or large. Repeatable. Default: paper; off CPU, large too."),
    ] = None,
    items: Annotated[int | None, Option(help="Replaces the size's number of items.")] = None,
    tags: Annotated[int | None, Option(help="Replaces the size's number of tags.")] = None,
    batch_size: Annotated[
        list[int] | None,
        Option(help="Items in a training step, or in a call of top-k. Repeatable."),
    ] = None,
    compute: Annotated[
        Literal["float32", "bfloat16"], Option(help="The type of an autoencoder's products.")
    ] = "float32",
    devices: Annotated[
        str, Option(metavar="N|all", help="Also time 2, 4, ... N devices, with scaling efficiency.")
    ] = "1",
    sweep: Annotated[
        bool, Option("--sweep", help="Time a training epoch at each batch size and precision.")
    ] = False,
    repeats: Annotated[int, Option(min=1, help="The minimum number of timed calls.")] = 5,
    as_json: Json = False,
    compare: Annotated[
        bool, Option("--compare", help="Compare saved runs instead of running.")
    ] = False,
    plot: Annotated[Path | None, Option(help="Plot the times to this file.")] = None,
    roofline: Annotated[Path | None, Option(help="Plot the roofline to this file.")] = None,
) -> None:
    """Time training, solving and ranking on this device, and check the answers. Needs no data.

    Example: tagjax bench --device cpu --json > cpu.json
    """
    if bool(run_files) != compare:
        raise TagjaxError("--compare requires saved runs, as in --compare cpu.json gpu.json.")
    run_options = (device, workload, model, size, items, tags, batch_size, sweep)
    if compare and (any(run_options) or (compute, devices) != ("float32", "1")):
        raise TagjaxError("--compare runs nothing, so it takes only --json, --plot and --roofline.")
    if devices != "all" and not devices.isdecimal():
        raise TagjaxError(f"--devices takes an integer or all, not {devices!r}.")
    _check_plot_paths(plot, roofline)
    if run_files:
        _draw_plots(_print_comparison(run_files, as_json), plot, roofline)
        return

    # The compilation cache is not enabled, so that compile times are real.
    _select_platform(device)
    import tagjax

    with show_progress() as run:
        result = tagjax.bench(
            workload or (),
            model=model or (),
            size=size or (),
            items=items,
            tags=tags,
            batch_size=batch_size or (),
            compute=compute,
            devices="all" if devices == "all" else int(devices),
            sweep=sweep,
            repeats=repeats,
            run=run,
        )
    _print_run(result, as_json)
    _draw_plots({result["device"]: result}, plot, roofline)
    wrong_names = [row["name"] for row in result["workloads"] if row["status"] == "wrong"]
    if wrong_names:
        names = ", ".join(dict.fromkeys(wrong_names))
        print_to_stderr(f"The answers of {names} failed their checks, so the times are invalid.")
        raise Exit(1)


def _select_platform(device: str | None) -> None:
    import jax

    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if device and jax.default_backend() != device:
        raise TagjaxError(
            f"JAX finds no {device.upper()}, only {jax.default_backend()}. Install tagjax with the "
            f"extra {'cuda' if device == 'gpu' else device}, and check the driver."
        )


def _print_run(result: dict[str, Any], as_json: bool) -> None:
    from tagjax.benchmark import report

    if as_json:
        print_json(result)
    else:
        print_line(report.format_heading(result))
        print_table(report.format_run_table(result), text_column_count=2)


def _print_comparison(run_files: list[Path], as_json: bool) -> dict[str, Any]:
    """Return the runs by name."""
    from tagjax.benchmark.comparison import compare_runs, format_comparison_table, load_run

    runs = {str(path): load_run(path) for path in run_files}
    comparison = compare_runs(runs)
    if as_json:
        print_json(comparison)
    else:
        print_table(format_comparison_table(comparison), text_column_count=2)
        for key, values in comparison["differences"].items():
            print_line(f"Differs in {key}: {' vs '.join(values.values())}")
    return runs


def _check_plot_paths(plot: Path | None, roofline: Path | None) -> None:
    for path in filter(None, (plot, roofline)):
        from tagjax.evaluation.plots import check_plot_path
        from tagjax.io.files import check_distinct_outputs

        check_plot_path(path)
        check_distinct_outputs(plot, roofline)


def _draw_plots(runs: dict[str, Any], plot: Path | None, roofline: Path | None) -> None:
    if plot or roofline:
        from tagjax.benchmark.plots import plot_roofline, plot_times

        if plot:
            plot_times(runs, plot)
        if roofline:
            plot_roofline(runs, roofline)
