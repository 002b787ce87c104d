"""`tagjax train`."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from itertools import count
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from tagjax.cli.compilation import enable_compilation_cache
from tagjax.cli.options import (
    Cleaning,
    Columns,
    Devices,
    EncoderArguments,
    Seed,
    Settings,
    parse_settings,
)
from tagjax.cli.quality import print_quality
from tagjax.cli.terminal import print_line, print_to_stderr, show_progress
from tagjax.errors import TagjaxError, format_count
from tagjax.io.files import (
    MODEL,
    PLOT,
    check_distinct_outputs,
    check_output_path,
    is_standard_output,
)

if TYPE_CHECKING:
    from tagjax.data.dataset import Dataset
    from tagjax.data.vocabulary import TagVocabulary
    from tagjax.tagging.tagger import Tagger


def train(
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    columns: Columns,
    cleaning: Cleaning,
    encoder_arguments: EncoderArguments,
    devices: Devices,
    data: Annotated[
        list[str] | None,
        Argument(
            metavar="[DATA]...",
            help="Files, - for standard input, or a data set's name, such as sample. With "
            "--vocabulary, the items need no tags, and DATA may be omitted.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="blend (default), tr-aae, ease, knn, clare, mult-dae, mult-vae, ncf, popularity."
        ),
    ] = None,
    settings: Settings = None,
    seed: Seed = 0,
    resume: Annotated[
        bool, Option("--resume", help="Resume from a neural model's last checkpoint.")
    ] = False,
    checkpoint_seconds: Annotated[
        float, Option(min=0, help="The time between checkpoints, in OUTPUT.checkpoints.")
    ] = 60,
    plot_graph: Annotated[Path | None, Option(help="For clare: draw the label-tag graph.")] = None,
    plot_convergence: Annotated[
        Path | None, Option(help="For clare: draw the solver's residuals.")
    ] = None,
) -> None:
    """Train a model and save it.

    Example: tagjax train items.csv -o items.tagjax
    """
    output = output.expanduser()
    if not (data or encoder_arguments.vocabulary):
        raise TagjaxError("There is nothing to train on. Give DATA, --vocabulary, or both.")
    input_paths = [*(data or ()), *map(str, encoder_arguments.files)]
    check_output_path(output, [*input_paths, *cleaning.files], MODEL)
    check_distinct_outputs(output, plot_graph, plot_convergence)
    for plot_path in filter(None, (plot_graph, plot_convergence)):
        if model != "clare":
            raise TagjaxError("--plot-graph and --plot-convergence need --model clare.")
        check_output_path(plot_path, input_paths, PLOT)
    to_stdout = is_standard_output(output)
    if to_stdout and sys.stdout.isatty():
        raise TagjaxError("A model file is binary. Redirect standard output, or name a file.")

    import tagjax
    from tagjax.models.registry import DEFAULT_MODEL, MODELS
    from tagjax.training.loop import Trainable

    untrained_model = MODELS.create(model or DEFAULT_MODEL, **parse_settings(settings))
    enable_compilation_cache()
    mesh = devices.create_mesh()
    checkpoints = None
    if isinstance(untrained_model, Trainable) and not to_stdout:
        checkpoints = tagjax.Checkpoints(f"{output}.checkpoints", resume, checkpoint_seconds)
    elif resume:
        raise TagjaxError(
            "Only a neural model that is saved to a file has checkpoints. Omit --resume."
        )

    options = encoder_arguments.load()
    items = tagjax.Dataset.from_lists([], name="the data")
    if data:
        items = columns.load(data, input_schema=options.input_schema)
    items = options.match_tags(cleaning.apply(items))
    try:
        with (
            _defer_interrupt(enabled=checkpoints is not None) as should_stop,
            show_progress(should_stop=should_stop, mesh=mesh, checkpoints=checkpoints) as run,
        ):
            tagger = tagjax.train(items, untrained_model, seed, run, **vars(options))
    except tagjax.Interrupted as interruption:
        if devices.process:
            raise Exit(130) from None
        interrupted_path = _find_unused_path(output)
        interruption.best.save(interrupted_path, input_paths)
        print_to_stderr(
            f"Stopped. The best model so far is in {interrupted_path}. To continue, add --resume."
        )
        raise Exit(130) from None
    if devices.process:
        return

    tagger.save(output, input_paths)
    if checkpoints is not None:
        checkpoints.clear()
    if plot_graph or plot_convergence:
        _draw_plots(tagger, plot_graph, plot_convergence)
    with redirect_stdout(sys.stderr if to_stdout else sys.stdout):
        _print_summary(tagger, items, output)


@contextmanager
def _defer_interrupt(enabled: bool) -> Iterator[Callable[[], bool] | None]:
    """Ctrl-C waits for the end of the epoch; a second one stops at once."""
    if not enabled:
        yield None
        return
    stop_requested = Event()

    def request_stop(*_: Any) -> None:
        stop_requested.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous_handler = signal.signal(signal.SIGINT, request_stop)
    try:
        yield stop_requested.is_set
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _find_unused_path(output: Path) -> Path:
    """An earlier interrupted run may have saved a better model, which must not be replaced."""
    markers = ("interrupted" if number == 1 else f"interrupted-{number}" for number in count(1))
    paths = (output.with_name(f"{output.stem}.{marker}{output.suffix}") for marker in markers)
    return next(path for path in paths if not path.exists())


def _draw_plots(tagger: "Tagger", graph_path: Path | None, convergence_path: Path | None) -> None:
    from tagjax.evaluation import plots

    if graph_path:
        plots.plot_label_graph(tagger, graph_path)
    if convergence_path:
        plots.plot_convergence(tagger, convergence_path)


def _print_summary(tagger: "Tagger", items: "Dataset", output: Path) -> None:
    untagged_count = int((items.tags_per_item == 0).sum())
    if untagged_count and items.inputs - {"tags"} and tagger.model.inputs == ("tags",):
        print_to_stderr(
            f"{tagger.name} suggests from known tags only. For the "
            f"{format_count(untagged_count, 'untagged item')}, use --model blend."
        )
    tag_count = len(tagger.encoder.tag_names)
    size = f"{format_count(len(items), 'item')} with {format_count(tag_count, 'tag')}"
    print_line(f"Saved {output}: {tagger.name}, from {size}.")
    if tagger.encoder.vocabulary is not None:
        _print_vocabulary_coverage(tagger, items, tagger.encoder.vocabulary)
    print_quality(tagger)


def _print_vocabulary_coverage(
    tagger: "Tagger", items: "Dataset", vocabulary: "TagVocabulary"
) -> None:
    unused_count = len(vocabulary.id_index.keys() - set(items.tag_names))
    if not unused_count:
        return
    outcome = f"{tagger.name} cannot suggest those; blend can"
    if tagger.encoder.includes_unused_tags:
        outcome = "Those are suggested from their labels"
    size = format_count(len(vocabulary), "tag")
    print_line(f"Without an example: {unused_count:,} of the vocabulary's {size}. {outcome}.")
