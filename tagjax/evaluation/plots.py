"""Plots, saved as PNG, SVG or PDF according to the file extension."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tagjax.io.escaping import escape_control_characters
from tagjax.io.files import PLOT, FilePath, atomic_write, check_output_path

if TYPE_CHECKING:
    from tagjax.tagging.tagger import Tagger

_STYLE: Any = {
    "text.parse_math": False,  # a tag such as $x$ stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # many publishers refuse the default, Type 3
}
_METRIC_TITLES = {"recall": "Recall", "precision": "Precision", "ndcg": "NDCG", "map": "MAP"}
_MAX_GRAPH_LABELS, _MAX_GRAPH_TAGS = 20, 48
_MAX_BARS = 20
_MARKERS = "os^Dvx*+<"
_MARKERS_PER_LINE = 10


def check_plot_path(path: FilePath) -> None:
    """Raise a `TagjaxError` unless a plot can be written to `path` without replacing other data."""
    check_output_path(path, kind=PLOT)


@contextmanager
def create_figure(path: FilePath, width: float, height: float) -> Iterator[Figure]:
    """Create a figure that is saved atomically when the `with` block ends.

    It needs no display, and restores Matplotlib's global state.

    Args:
        path: the output file.
        width: in inches.
        height: in inches.

    Yields:
        The empty figure.
    """
    check_plot_path(path)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), dpi=130)
        yield figure
        with atomic_write(path, kind=PLOT) as file:
            figure.savefig(file, format=Path(path).suffix[1:].lower())


def get_line_style(index: int, point_count: int) -> dict[str, Any]:
    """Choose a colour, and a marker that also distinguishes the lines in greyscale.

    Args:
        index: the line's position in the legend.
        point_count: the number of points on the line.

    Returns:
        Keyword arguments for `Axes.plot`.
    """
    return {
        "color": f"C{index}",
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4,
        "markevery": -(-point_count // _MARKERS_PER_LINE),
    }


def shorten_label(text: str, max_length: int = 28) -> str:
    """Return `text` with control characters escaped, cut to `max_length` with an ellipsis."""
    text = escape_control_characters(text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def plot_curve(axes: Axes, values: Sequence[float] | np.ndarray, index: int) -> None:
    """Draw `values` against K = 1, 2, ... in the style of line `index`."""
    axes.plot(range(1, len(values) + 1), values, **get_line_style(index, len(values)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_history(axes: Axes, history: Sequence[Mapping[str, float]], key: str, index: int) -> None:
    """Draw a learning curve.

    Args:
        axes: the panel.
        history: each epoch's metrics. Epochs that lack `key` are skipped.
        key: the metric. "loss" is divided by its first value, so that models are comparable.
        index: selects the line's style.
    """
    points = np.array([(epoch["epoch"], epoch[key]) for epoch in history if key in epoch])
    if len(points):
        scale = (abs(points[0, 1]) or 1) if key == "loss" else 1
        axes.plot(points[:, 0], points[:, 1] / scale, **get_line_style(index, len(points)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_comparison(models: Mapping[str, Mapping[str, Any]], title: str, path: FilePath) -> None:
    """Draw Recall, Precision, NDCG and MAP against K, and the first split's learning curves.

    Args:
        models: `Comparison.models`.
        title: the figure's title.
        path: the output file.
    """
    histories = [metrics["splits"][0]["history"] for metrics in models.values()]
    column_count = 3 if any(histories) else 2
    history_labels = {"recall@5": "validation Recall@5", "loss": "training loss / its first value"}
    with create_figure(path, 3.8 * column_count + 1.4, 6.4) as figure:
        grid = figure.subplots(2, column_count)
        for axes, (name, label) in zip(grid[:, :2].flat, _METRIC_TITLES.items(), strict=True):
            for index, metrics in enumerate(models.values()):
                plot_curve(axes, metrics["curves"][name], index)
            axes.set(xlabel="K", ylabel=f"{label}@K")
        for axes, (key, label) in zip(grid[:, 2:].flat, history_labels.items(), strict=False):
            for index, history in enumerate(histories):
                plot_history(axes, history, key, index)
            axes.set(xlabel="epoch", ylabel=label)
        names = [shorten_label(name) for name in models]
        figure.legend(grid[0, 0].lines, names, loc="outside right center")
        figure.suptitle(escape_control_characters(title))


def plot_frequencies(names: Sequence[str], counts: np.ndarray, title: str, path: FilePath) -> None:
    """Draw the most frequent tags, and every tag's count against its rank.

    Args:
        names: the N tags.
        counts: int[N], the number of items that have each tag.
        title: the figure's title.
        path: the output file.
    """
    order = np.argsort(-counts, kind="stable")
    top_tags = order[:_MAX_BARS][::-1]
    with create_figure(path, 10, 4.5) as figure:
        bar_axes, rank_axes = figure.subplots(1, 2)
        labels = [shorten_label(names[tag]) for tag in top_tags]
        bar_axes.barh(range(len(top_tags)), counts[top_tags], tick_label=labels)
        bar_axes.set(xlabel="items", title="Most frequent tags")
        rank_axes.loglog(np.arange(1, len(order) + 1), counts[order])
        rank_axes.set(xlabel="rank of the tag", ylabel="items", title="All tags")
        _set_plain_log_ticks(rank_axes.xaxis, rank_axes.yaxis)
        figure.suptitle(escape_control_characters(title))


def plot_label_graph(tagger: "Tagger", path: FilePath) -> None:
    """Draw which frequent tags are in each label's group, and how often each pair occurs.

    Args:
        tagger: a trained `clare` model.
        path: the output file.
    """
    probabilities = np.asarray(tagger.params["tag_probabilities"])
    is_in_group = np.asarray(tagger.params["groups"]).T
    labels = np.sort(np.argsort(-is_in_group.sum(axis=1), kind="stable")[:_MAX_GRAPH_LABELS])
    tags_per_label = max(_MAX_GRAPH_TAGS // len(labels), 1)
    top_tags = np.argsort(-probabilities[labels], axis=1, kind="stable")[:, :tags_per_label]
    tags = list(dict.fromkeys(top_tags.flat))
    selection = np.ix_(labels, tags)
    probabilities, is_in_group = probabilities[selection], is_in_group[selection]
    tag_names = [shorten_label(tagger.encoder.tag_names[tag]) for tag in tags]
    label_names = [shorten_label(tagger.encoder.label_names[label]) for label in labels]
    with create_figure(path, 12, 2.6 + 0.35 * len(labels)) as figure:
        axes = figure.subplots()
        for mask, face_color, description in (
            (is_in_group, "C0", "in the label's group"),
            (~is_in_group & (probabilities > 0), "none", "occurs, but not in the group"),
        ):
            rows, columns = np.nonzero(mask)
            sizes = 12 + 220 * probabilities[mask] / max(probabilities.max(), 1e-9)
            axes.scatter(
                columns, rows, sizes, facecolors=face_color, edgecolors="C0", label=description
            )
        axes.set_xticks(range(len(tags)), tag_names, rotation=90)
        axes.set_yticks(range(len(labels)), label_names)
        axes.set(
            ylim=(len(labels) - 0.5, -0.5),
            title="Label-tag graph; area grows with the fraction of the label's items",
        )
        figure.legend(loc="outside lower center", ncols=2)


def plot_convergence(tagger: "Tagger", path: FilePath) -> None:
    """Draw the ADMM solver's residuals at each step.

    Args:
        tagger: a `clare` model that was just trained. A loaded one has no residuals.
        path: the output file.
    """
    residuals = np.maximum(tagger.info["residuals"], 1e-9)
    tolerance = tagger.model.get_settings()["tol"]
    with create_figure(path, 6, 4) as figure:
        axes = figure.subplots()
        axes.semilogy(np.arange(1, len(residuals) + 1), residuals, ".-", label=["primal", "dual"])
        axes.axhline(tolerance, color="grey", linestyle=":", label="tolerance")
        axes.set(xlabel="ADMM step", ylabel="relative residual", title="Convergence")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _set_plain_log_ticks(axes.yaxis)
        axes.legend()


def _set_plain_log_ticks(*axes: Axis) -> None:
    """Matplotlib formats logarithmic ticks as mathtext, which `_STYLE` disables."""
    for axis in axes:
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
