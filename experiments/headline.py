"""Draw the README's plot from the published results."""

from pathlib import Path

from experiments.common import compute_mean, read_results, select_rows
from tagjax.evaluation.plots import create_figure

PLOT_PATH = Path(__file__).parents[1] / "docs" / "headline.png"
BLEND_TITLES = {"text": "blend, with text", "tags": "blend"}
BASELINE_TITLES = {"ease": "EASE", "ease-plain": "plain EASE", "tr-aae": "TR-AAE"}


def compute_recalls(name):
    groups = {}
    for inputs, title in BLEND_TITLES.items():
        groups[title] = select_rows(read_results("blend"), data=f"{name}, {inputs}", model="blend")
    for model, title in BASELINE_TITLES.items():
        groups[title] = select_rows(read_results("study"), data=name, variant="tuned", model=model)
    return {title: compute_mean(rows) for title, rows in groups.items() if rows}


def compute_cold_precisions():
    peer_rows = select_rows(read_results("peers"), items="test")
    svm_rows = select_rows(read_results("clare"), condition="100%", model="svm")
    precisions = {row["model"]: float(row["P@1"]) for row in peer_rows}
    return precisions | {"linear SVM": compute_mean(svm_rows, "precision@1")}


def main():
    names = ("lastfm", "citeulike-a", "citeulike-t")
    panels = {f"{name}: Recall@5": compute_recalls(name) for name in names}
    panels["stackexchange, no tags: P@1"] = compute_cold_precisions()
    with create_figure(PLOT_PATH, 9, 4.2) as figure:
        for axes, (title, values) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
            models = sorted(values, key=values.get)
            colors = ["C0" if model.startswith("blend") else "0.7" for model in models]
            bars = axes.barh(models, [values[model] for model in models], color=colors)
            axes.bar_label(bars, fmt="%.3f", padding=3)
            axes.set(xlim=(0, 1.15 * max(values.values())), xticks=[])
            axes.set_title(title, loc="left")
            axes.spines["bottom"].set_visible(False)


if __name__ == "__main__":
    main()
