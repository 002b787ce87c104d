"""Parsing and validating an experiment, and expanding it into cells."""

import itertools
import math
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tagjax._version import __version__
from tagjax.core.model import Model, Space
from tagjax.core.settings import format_value
from tagjax.errors import TagjaxError
from tagjax.evaluation.experiment.data_sources import (
    ENCODER_KEYS,
    DataSource,
    check_keys,
    get_typed_value,
    load_data_source,
)
from tagjax.evaluation.experiment.fingerprint import compute_data_fingerprint, compute_fingerprint
from tagjax.evaluation.metrics import parse_cutoffs
from tagjax.evaluation.protocol import parse_seeds
from tagjax.evaluation.trial import CALIBRATED_RANKS
from tagjax.evaluation.tuning import get_free_space
from tagjax.io.files import FilePath
from tagjax.models.registry import MODELS
from tagjax.training.fit import check_usable

MAX_CELLS = 10_000
_KEYS = ["data", "models", "seeds", "split_seeds", "ks", "cold", "tune", *ENCODER_KEYS]


@dataclass(frozen=True, eq=False)
class Configuration:
    """One model with one value for each setting.

    Attributes:
        name: the name of its table under `models`.
        label: the name, followed by the value of each setting that was given as a list.
        model: the model.
        settings: the values that the table sets, including any preset.
        space: the settings that are tuned; empty if the experiment does not tune.
    """

    name: str
    label: str
    model: Model
    settings: dict[str, Any]
    space: Space


@dataclass(frozen=True, eq=False)
class Cell:
    """One fit of an experiment.

    Attributes:
        source: the data set.
        configuration: the model and its settings.
        split_seed: selects the test items and their hidden tags.
        seed: selects the validation items, the initialization and the batches.
        fingerprint: a digest of all that determines the result. It names the cell's file.
    """

    source: DataSource
    configuration: Configuration
    split_seed: int
    seed: int
    fingerprint: str


@dataclass(frozen=True, eq=False)
class Experiment:
    """A validated experiment.

    Attributes:
        sources: the data sets.
        cells: every combination, ordered by data set, configuration, split seed and seed.
        ks: the cut-offs.
        tuning_budget: the number of fits that each cell may spend on tuning.
        input_paths: the experiment file and the data files.
    """

    sources: list[DataSource]
    cells: list[Cell]
    ks: list[int]
    tuning_budget: int
    input_paths: list[Path]


def load_experiment(definition: FilePath | Mapping[str, Any], **overrides: Any) -> Experiment:
    """Validate an experiment and read its data, so that any mistake is reported before a fit.

    Args:
        definition: a TOML file, or a dict with the same keys. Relative data paths are resolved
            against the file's directory, or for a dict against the working directory.
        **overrides: the vocabulary, language and embedder of every data set that names none of its
            own. None leaves the experiment's value. A relative path is from the working directory.

    Returns:
        The experiment.
    """
    if isinstance(definition, Mapping):
        table, base_directory, input_paths = definition, Path(), []
    else:
        path = Path(definition).expanduser()
        table, base_directory, input_paths = _read_toml(path), path.parent, [path]
    check_keys(table, _KEYS, "experiment key")
    ks = parse_cutoffs(table.get("ks", (5, 10)))
    budget = get_typed_value(table, "tune", 0)
    if budget < 0:
        raise TagjaxError(f"tune must be at least 0 fits, not {budget}.")
    configurations = _expand_models(table.get("models"), is_tuned=budget > 0)
    seeds = parse_seeds(table.get("seeds", 1))
    split_seeds = parse_seeds(table["split_seeds"], "split_seeds") if "split_seeds" in table else []
    entries = table.get("data", [])
    entries = entries if isinstance(entries, list | tuple) else [entries]
    if not entries:
        raise TagjaxError('The experiment has no data. Add a line such as: data = ["sample"]')
    _check_cell_count(len(entries) * len(configurations) * len(seeds) * max(len(split_seeds), 1))
    seed_pairs = list(itertools.product(split_seeds, seeds)) or [(seed, seed) for seed in seeds]

    defaults = {key: table[key] for key in ("cold", *ENCODER_KEYS) if key in table}
    defaults |= _resolve_overrides(overrides)
    sources = [load_data_source(entry, base_directory, defaults) for entry in entries]
    names = [source.data.name for source in sources]
    for name in names:
        if names.count(name) > 1:
            raise TagjaxError(
                f"Two data sets are named {name!r}. Name each, as in "
                '{source = "items.csv", name = "first"}.'
            )
    rank_count = max(*ks, CALIBRATED_RANKS)
    cells = [
        cell
        for source in sources
        for cell in _create_cells(source, configurations, seed_pairs, rank_count, budget)
    ]
    input_paths += [path for source in sources for path in source.paths]
    return Experiment(sources, cells, ks, budget, input_paths)


def _resolve_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Paths become absolute, so that they are not resolved against the experiment's directory."""
    resolved = {key: value for key, value in overrides.items() if value is not None}
    for key in resolved.keys() & {"vocabulary", "embedder"}:
        path = resolved[key]
        if isinstance(path, str | Path) and Path(path).expanduser().exists():
            resolved[key] = str(Path(path).expanduser().absolute())
    return resolved


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise TagjaxError(f"The experiment file {path} does not exist.")
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TagjaxError(f"{path} is not valid TOML in UTF-8: {error}") from None


def _check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise TagjaxError(
            f"The experiment has at least {count:,} cells, and the limit is {MAX_CELLS:,}. "
            "Split it into several files."
        )


def _expand_models(tables: Any, is_tuned: bool) -> list[Configuration]:
    if isinstance(tables, list) and all(isinstance(name, str) for name in tables):
        tables = {name: {} for name in tables}
    if not tables or not isinstance(tables, Mapping):
        raise TagjaxError("The experiment has no models. Add a table such as: [models.ease]")
    configurations: dict[str, Configuration] = {}
    for name, table in tables.items():
        if not isinstance(table, Mapping):
            raise TagjaxError(f"models.{name} must be a table of settings, as in [models.{name}].")
        try:
            for configuration in _expand_model(name, table, is_tuned):
                configurations[configuration.label] = configuration
        except TagjaxError as error:
            misplaced_keys = [key for key in table if key in _KEYS]
            hint = f" Move {misplaced_keys[0]} above the first table." if misplaced_keys else ""
            raise TagjaxError(f"In [models.{name}]: {error}{hint}") from None
    return list(configurations.values())


def _expand_model(name: str, table: Mapping[str, Any], is_tuned: bool) -> Iterator[Configuration]:
    fixed = dict(table)
    choice = fixed.pop("model", name)
    if not isinstance(choice, str | type | Model):
        raise TagjaxError(f"model must be a model's name, class or instance, not {choice!r}.")
    grid = {key: values for key, values in fixed.items() if isinstance(values, list | tuple)}
    for key, values in grid.items():
        if not values:
            raise TagjaxError(f"{key} is an empty list. Give it at least one value.")
    _check_cell_count(math.prod(map(len, grid.values())))
    for combination in itertools.product(*grid.values()):
        given = fixed | dict(zip(grid, combination, strict=True))
        model = MODELS.resolve(choice, given)
        parsed = model.get_settings()
        settings = {key: parsed.get(key, value) for key, value in given.items()}
        label = " ".join([name, *(f"{key}={format_value(settings[key])}" for key in grid)])
        space = get_free_space(model, given) if is_tuned else {}
        yield Configuration(name, label, model, settings, space)


def _create_cells(
    source: DataSource,
    configurations: list[Configuration],
    seed_pairs: list[tuple[int, int]],
    rank_count: int,
    budget: int,
) -> Iterator[Cell]:
    options = source.options
    embedder = options.embedder and options.embedder.to_stored()
    encoding = compute_fingerprint((options.vocabulary, options.language, embedder))
    protocol = (
        __version__,
        compute_data_fingerprint(source.data),
        encoding,
        source.cold,
        rank_count,
    )
    source.options.check_models({entry.name: entry.model for entry in configurations})
    for configuration in configurations:
        check_usable(configuration.model, configuration.name, source.data, source.cold)
        tuning = (configuration.space, budget) if configuration.space else None
        model_fingerprint = compute_fingerprint((configuration.model, tuning))
        for seed_pair in seed_pairs:
            fingerprint = compute_fingerprint((protocol, model_fingerprint, seed_pair))
            yield Cell(source, configuration, *seed_pair, fingerprint)
