"""The expansion of a benchmark's options into a list of cases, each of which is timed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import jax

from tagjax import devices
from tagjax.benchmark import kernel_workloads, model_workloads, training_workloads
from tagjax.benchmark.shapes import MIN_TAGS, TAG_MATRIX_SHAPES, get_shape
from tagjax.benchmark.workload import Workload
from tagjax.core.model import Model
from tagjax.data.batch import BATCH_SIZE
from tagjax.errors import TagjaxError, logger, make_unknown_name_error
from tagjax.models.autoencoder import Autoencoder
from tagjax.models.registry import DEFAULT_MODEL, MODELS
from tagjax.training.loop import Trainable

_SWEEP_BATCH_SIZES = (64, 256, 1_024, 4_096)
_SWEEP_WORKLOAD = "tr-aae epoch"
_TRAINING_OPTIONS = ("batch_size", "mesh", "precision")
_RANKING_OPTIONS = ("batch_size", "mesh")


class Builder(NamedTuple):
    """A kind of workload.

    Attributes:
        build: takes a shape's dimensions and `options` as keyword arguments.
        options: which of "batch_size", "mesh" and "precision" it takes.
    """

    build: Callable[..., Workload]
    options: tuple[str, ...] = ()


KERNEL_BUILDERS = {
    "tr-aae step": Builder(training_workloads.build_training_workload, _TRAINING_OPTIONS),
    "tr-aae epoch": Builder(training_workloads.build_training_workload, _TRAINING_OPTIONS),
    "ease": Builder(kernel_workloads.build_ease_workload),
    "admm": Builder(kernel_workloads.build_admm_workload),
    "top-k": Builder(kernel_workloads.build_top_k_workload, _RANKING_OPTIONS),
}


class Case(NamedTuple):
    """A workload with one choice of shape and options.

    Attributes:
        description: the fields of its row in the results that do not depend on a measurement.
        build: prepares it.
    """

    description: dict[str, Any]
    build: Callable[[], Workload]


@dataclass(frozen=True)
class CaseGrid:
    """The options of `tagjax.bench`, which documents them, with `devices` as `device_count`."""

    sizes: Sequence[str]
    items: int | None
    tags: int | None
    batch_sizes: Sequence[int]
    compute: str
    device_count: int
    sweep: bool

    def __post_init__(self) -> None:
        for size in self.sizes:
            if size not in TAG_MATRIX_SHAPES:
                raise make_unknown_name_error("size", size, TAG_MATRIX_SHAPES)
        if self.compute not in ("float32", "bfloat16"):
            raise make_unknown_name_error("compute type", self.compute, ("float32", "bfloat16"))
        if self._is_custom and len(self.sizes) > 1:
            raise TagjaxError("items and tags modify one size, but several sizes were given.")
        check_count("items", self.items)
        check_count("tags", self.tags, MIN_TAGS)
        for batch_size in self.batch_sizes:
            check_count("batch_size", batch_size)

    def list_cases(self, names: Sequence[str], models: Sequence[str | Model]) -> list[Case]:
        """List the cases of the selected workloads.

        Args:
            names: the workloads to keep, or none to keep all.
            models: the models whose workloads replace the standard ones.

        Returns:
            The cases, by size, workload, precision, batch size and device count.
        """
        if self.sweep and not names:
            names = ["epoch" if models else _SWEEP_WORKLOAD]
        builders = _select_builders(_list_builders(models), names)
        if not (names or models):
            builders = KERNEL_BUILDERS  # blend takes longer than all of them together
        supported = {option for builder in builders.values() for option in builder.options}
        for option, value, argument in (
            ("batch_size", self.batch_sizes, "batch_size"),
            ("mesh", self.device_count > 1, "devices"),
            ("precision", self.compute != "float32", "compute"),
        ):
            if value and option not in supported:
                logger.warning(f"{argument} has no effect on {', '.join(builders)}.")
        return [
            case
            for size, (name, builder) in product(self.sizes, builders.items())
            for case in self._list_variants(name, builder, size)
        ]

    @property
    def _is_custom(self) -> bool:
        return self.items is not None or self.tags is not None

    def _list_variants(self, name: str, builder: Builder, size: str) -> list[Case]:
        kind = name.split()[-1]
        shape = get_shape(name, size, self.items, self.tags)
        precisions: list[Any] = (
            self._list_precisions() if "precision" in builder.options else [None]
        )
        batch_sizes = (
            self._list_batch_sizes(kind, shape) if "batch_size" in builder.options else [None]
        )
        device_counts = _list_device_counts(self.device_count) if "mesh" in builder.options else [1]
        cases = []
        for precision, batch_size, device_count in product(precisions, batch_sizes, device_counts):
            case_shape = shape | {"items": batch_size or BATCH_SIZE} if kind == "step" else shape
            mesh = devices.mesh(device_count) if device_count > 1 else None
            options = {"precision": precision, "batch_size": batch_size, "mesh": mesh}
            options = {key: value for key, value in options.items() if value is not None}
            variant = [precision] if len(precisions) > 1 else []
            variant += [f"batch {batch_size:,}"] if len(batch_sizes) > 1 else []
            description = {
                "name": name,
                "size": "custom" if self._is_custom else size,
                "variant": ", ".join(variant),
                "shape": case_shape,
                "batch_size": batch_size,
                "devices": device_count,
            }
            cases.append(Case(description, partial(builder.build, **case_shape, **options)))
        return cases

    def _list_precisions(self) -> list[str]:
        if not self.sweep:
            return ["bfloat16" if self.compute == "bfloat16" else "default"]
        if jax.default_backend() == "cpu":  # where the default is the highest
            return ["default", "bfloat16"]
        return ["highest", "default", "bfloat16"]

    def _list_batch_sizes(self, kind: str, shape: dict[str, int]) -> list[Any]:
        """None is the workload's own default."""
        if self.batch_sizes or not self.sweep:
            return list(self.batch_sizes) or [None]
        if kind == "step":
            return list(_SWEEP_BATCH_SIZES)
        return sorted(
            {
                min(batch_size, shape.get("queries", shape["items"]))
                for batch_size in _SWEEP_BATCH_SIZES
            }
        )


def check_count(name: str, value: int | None, minimum: int = 1) -> None:
    """Raise TagjaxError unless the argument `name` is None, or an integer of at least `minimum`."""
    if value is not None and (type(value) is not int or value < minimum):
        raise TagjaxError(f"{name} must be an integer of at least {minimum}, not {value!r}.")


def _list_builders(models: Sequence[str | Model]) -> dict[str, Builder]:
    builders = {} if models else dict(KERNEL_BUILDERS)
    for choice in models or [DEFAULT_MODEL]:
        model = MODELS.resolve(choice)
        name = MODELS.get_name(model)
        if f"{name} top-k" in builders:
            raise TagjaxError(f"The model {name} is given twice. Use one run for each.")
        if choice == "tr-aae":  # a row's name means the same settings in every run
            builders |= {key: KERNEL_BUILDERS[key] for key in ("tr-aae step", "tr-aae epoch")}
        elif isinstance(model, Trainable):
            options = _TRAINING_OPTIONS if isinstance(model, Autoencoder) else _RANKING_OPTIONS
            builder = Builder(partial(model_workloads.build_epoch_workload, model), options)
            builders |= {f"{name} step": builder, f"{name} epoch": builder}
        else:
            builders[f"{name} fit"] = Builder(partial(model_workloads.build_fit_workload, model))
        build_ranking = partial(model_workloads.build_ranking_workload, model)
        builders[f"{name} top-k"] = Builder(build_ranking, _RANKING_OPTIONS)
    return builders


def _select_builders(builders: dict[str, Builder], names: Sequence[str]) -> dict[str, Builder]:
    """A name selects the workload that it equals, or else all that have it as a word."""
    selected: dict[str, Builder] = {}
    for name in names:
        matches = [key for key in builders if name in (key, key.replace(" ", "-"))]
        matches = matches or [key for key in builders if name in key.split()]
        if not matches:
            raise make_unknown_name_error("workload", name, builders)
        selected |= {key: builders[key] for key in matches}
    return selected or builders


def _list_device_counts(maximum: int) -> list[int]:
    """List the powers of two up to `maximum`, and `maximum` itself."""
    return sorted({2**exponent for exponent in range(maximum.bit_length())} | {maximum})
