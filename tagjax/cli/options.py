"""Options that several commands share, declared once as dataclasses."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tagjax.cli.terminal import DownloadBar, print_to_stderr, report_errors, reserve_standard_output
from tagjax.errors import TagjaxError

if TYPE_CHECKING:
    from tagjax.data.dataset import Dataset
    from tagjax.data.read_options import InputSchema
    from tagjax.tagging.encoder_options import EncoderOptions

Data = Annotated[
    list[str],
    Argument(
        metavar="DATA...", help="Files, - for standard input, or a data set's name, such as sample."
    ),
]
ModelFile = Annotated[Path, Argument(help="A file made by tagjax train.")]
EmbedderLocation = Annotated[
    str | None,
    Option(metavar="NAME_OR_DIRECTORY", help="Where the model's embedder is, if it has moved."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The same seed gives the same result.")]
Cold = Annotated[bool, Option("--cold", help="Hide every tag, and predict from text or features.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A model's setting. Repeatable.")
]


@dataclasses.dataclass
class Columns:
    """The options that say how a file is read; see `ReadOptions`."""

    id_column: Annotated[
        str | None, Option(help="The ids. A column is a header, a position from 1, or none.")
    ] = None
    tags_column: Annotated[list[str] | None, Option(help="The tags. Repeatable.")] = None
    title_column: Annotated[str | None, Option(help="The title.")] = None
    text_column: Annotated[list[str] | None, Option(help="The text. Repeatable.")] = None
    label_column: Annotated[str | None, Option(help="The category.")] = None
    tag_separator: Annotated[
        str | None, Option(help="Any text, space, or none for one tag per cell.")
    ] = None
    encoding: Annotated[str | None, Option(help="Overrides the detected encoding.")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None

    def load(self, sources: Sequence[str], quiet: bool = False, **read_options: Any) -> "Dataset":
        """Read data, and print how each file was read.

        Args:
            sources: paths, "-" or a data set's name.
            quiet: whether to print nothing.
            **read_options: further arguments of `tagjax.read`.

        Returns:
            The items of all sources.
        """
        from tagjax.datasets.resolve import resolve_dataset

        options = _drop_unset(vars(self) | read_options)
        data = resolve_dataset(list(sources), progress=DownloadBar(), **options)
        if not quiet:
            _print_readings(data)
        return data

    def load_parts(self, sources: Sequence[str], schema: "InputSchema") -> Iterator["Dataset"]:
        """Read queries for a model with `schema` as `load` does, but part by part if possible."""
        from tagjax.datasets.resolve import resolve_parts

        parts = resolve_parts(list(sources), schema, DownloadBar(), **_drop_unset(vars(self)))
        for index, data in enumerate(parts):
            if index == 0:
                _print_readings(data)
            yield data


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _print_readings(data: "Dataset") -> None:
    for report in data.readings:
        print_to_stderr(f"Read {report.summary()}")


@dataclasses.dataclass
class Cleaning:
    """The arguments of `tagjax.clean`."""

    aliases: Annotated[Path | None, Option(help="A file of lines: old tag, new tag.")] = None
    stop_tags: Annotated[Path | None, Option(help="A file of tags to drop, one a line.")] = None
    min_tag_count: Annotated[int, Option(min=1, help="Drop tags that fewer items have.")] = 1
    min_item_tags: Annotated[int, Option(min=0, help="Drop items with fewer tags.")] = 0
    evidence_only: Annotated[
        Path | None, Option(help="A file of tags to use but never suggest.")
    ] = None

    @property
    def files(self) -> list[Path]:
        """The files that these options name."""
        return [path for path in (self.aliases, self.stop_tags, self.evidence_only) if path]

    def apply(self, data: "Dataset") -> "Dataset":
        """Return `data` cleaned with these options."""
        from tagjax.io.cleaning import clean

        return clean(data, **{key: value for key, value in vars(self).items() if value})


@dataclasses.dataclass
class EncoderArguments:
    """The options that select a vocabulary, a language and an embedder."""

    vocabulary: Annotated[
        Path | None,
        Option(metavar="FILE", help="The allowed tags: a list, or a TSV, CSV, xlsx or SKOS file."),
    ] = None
    language: Annotated[
        str | None, Option(metavar="CODE", help="The language of the text and labels, such as de.")
    ] = None
    embedder: Annotated[
        str | None,
        Option(metavar="NAME_OR_DIRECTORY", help="A pretrained sentence-transformers model."),
    ] = None

    @property
    def files(self) -> list[Path]:
        """The files that these options name."""
        return [self.vocabulary] if self.vocabulary else []

    def load(self) -> "EncoderOptions":
        """Load the vocabulary and the embedder, and print the vocabulary's size."""
        from tagjax.tagging.encoder_options import EncoderOptions

        options = EncoderOptions.resolve(self.vocabulary, self.language, self.embedder)
        if options.vocabulary is not None:
            print_to_stderr(f"Read {self.vocabulary}: {options.vocabulary.summary()}")
        return options


@dataclasses.dataclass
class Devices:
    """The options that select devices and processes."""

    devices: Annotated[
        str | None, Option(metavar="N|all", help="Split batches over this many devices.")
    ] = None
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="For several machines: where process 0 is.")
    ] = None
    processes: Annotated[int | None, Option(min=1, help="The number of processes.")] = None
    process: Annotated[
        int | None, Option(min=0, help="This process's index. Only 0 writes results.")
    ] = None
    cluster: Annotated[
        str | None,
        Option(metavar="slurm|ompi|mpi4py", help="Get the three options above from the launcher."),
    ] = None
    bind: Annotated[
        str | None,
        Option(metavar="HOST[:PORT]", help="Where process 0 listens, if not at --coordinator."),
    ] = None
    tag_shards: Annotated[
        int, Option(min=1, help="In training, split a neural model's tags over this many devices.")
    ] = 1

    def create_mesh(self) -> Any:
        """Return the device mesh, or None for one device. Call it before any other use of JAX.

        In a multi-process run, it also sets `process` to the index that was given or detected.
        """
        import jax

        from tagjax import devices

        if self.devices not in (None, "all") and not str(self.devices).isdecimal():
            raise TagjaxError(f"--devices takes a number or all, not {self.devices!r}.")
        if self.cluster:
            self._join(self.processes, self.process)
            self.process = jax.process_index()
        elif self.coordinator:
            self._join(self.processes or 1, self.process or 0)
        elif (self.processes or 1) > 1 or self.process or self.bind:
            raise TagjaxError("Several processes need --coordinator HOST:PORT, or --cluster.")
        elif self.devices is None and self.tag_shards == 1:
            return None
        count = None if self.devices in (None, "all") else int(str(self.devices))
        return devices.mesh(count, self.tag_shards)

    def _join(self, processes: int | None, process: int | None) -> None:
        from tagjax import devices

        reserve_standard_output()  # JAX's CPU transport prints a banner
        devices.join(self.coordinator, processes, process, cluster=self.cluster, bind=self.bind)


def parse_settings(assignments: Sequence[str] | None) -> dict[str, Any]:
    """Convert the KEY=VALUE `assignments` of --set to a dict of strings."""
    settings = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise TagjaxError(f"--set takes KEY=VALUE, as in epochs=50, not {assignment!r}.")
        settings[key.strip()] = value.strip()
    return settings


def wrap_command(function: Callable[..., None]) -> Callable[..., None]:
    """Adapt a function for Typer.

    Args:
        function: a command. A parameter whose type is one of this module's dataclasses becomes
            one option for each of its fields.

    Returns:
        A function that calls `function`, and reports a user error with exit status 2.
    """
    parameters = []
    groups = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.annotation in (Columns, Cleaning, EncoderArguments, Devices):
            groups[name] = parameter.annotation
        else:
            parameters.append(parameter)
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    @functools.wraps(function)
    def command(**values: Any) -> None:
        for name, group in groups.items():
            field_names = [field.name for field in dataclasses.fields(group)]
            values[name] = group(**{field: values.pop(field) for field in field_names})
        with report_errors():
            function(**values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
