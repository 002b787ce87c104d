"""Print the TR-AAE tables of BENCHMARKS.md and draw docs/study.png from the published runs.

results/study.csv holds the runs of commit 45a7210, one row for each data set, model and seed.
Each model was tuned once for each data set; where that kept the defaults, the "tuned" rows repeat
the "default" ones. To repeat the study with the current code, pass study.toml and ablations.toml
to `tagjax run`, which writes its own tables and plot.
"""

from pathlib import Path

import numpy as np

from experiments.common import print_markdown_table, read_results, select_rows
from tagjax.errors import format_count
from tagjax.evaluation.plots import create_figure, plot_curve

PLOT_PATH = Path(__file__).parents[1] / "docs" / "study.png"
SEED_COUNT = 3


def select_runs(**values):
    return select_rows(read_results("study"), **values)


def list_values(column, **values):
    return list(dict.fromkeys(row[column] for row in select_runs(**values)))


def format_mean(rows, column="recall@5"):
    values = [float(row[column]) for row in rows]
    if len(values) == SEED_COUNT:
        return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"
    return f"{np.mean(values):.3f} ({format_count(len(values), 'split')})" if values else "not run"


def print_model_table(title, variant, format_cell):
    data_names = list_values("data")
    table = [[title, *data_names]]
    for model in list_values("model", variant=variant):
        groups = (select_runs(data=name, variant=variant, model=model) for name in data_names)
        table.append([model, *map(format_cell, groups)])
    print_markdown_table(table)


def read_history(model, seed):
    """Return (epoch, validation Recall@5) pairs of a run on lastfm."""
    rows = select_rows(read_results("study_history"), model=model, seed=str(seed))
    return [(int(row["epoch"]), float(row["recall@5"])) for row in rows]


def count_epochs_to_match_paper(seed):
    """Return the first epoch at which the defaults reach the paper preset's final Recall@5."""
    _, target = read_history("paper", seed)[-1]
    return next(epoch for epoch, recall in read_history("tr-aae", seed) if recall >= target)


def plot_study():
    with create_figure(PLOT_PATH, 13, 3.6) as figure:
        *data_axes, history_axes = figure.subplots(1, 4)
        models = list_values("model", variant="tuned")
        for axes, name in zip(data_axes, list_values("data"), strict=True):
            for index, model in enumerate(models):
                rows = select_runs(data=name, variant="tuned", model=model)
                curves = [[float(row[f"recall@{k}"]) for k in range(1, 11)] for row in rows]
                plot_curve(axes, np.mean(curves, axis=0), index)
            axes.set(title=name, xlabel="K", ylabel="Recall@K")
        figure.legend(data_axes[0].lines, models, loc="outside left center")
        for model, style in (("base", "k-"), ("no-adversary", "k:"), ("paper", "C9-")):
            history_axes.plot(*zip(*read_history(model, 0), strict=True), style, label=model)
        history_axes.set(title="tr-aae on lastfm", xlabel="epoch", ylabel="validation Recall@5")
        history_axes.legend()


def main():
    for variant in ("tuned", "default"):
        print_model_table(f"Recall@5, {variant} settings", variant, format_mean)
    print_model_table("changed by tuning", "tuned", lambda rows: rows[0]["changed_by_tuning"])
    table = [["tr-aae on lastfm", "Recall@5", "distance from the prior"]]
    for model in list_values("model", variant="ablation"):
        rows = select_runs(variant="ablation", model=model)
        table.append([model, format_mean(rows), format_mean(rows, "prior_distance")])
    print_markdown_table(table)
    epochs = [count_epochs_to_match_paper(seed) for seed in range(SEED_COUNT)]
    print("Epochs to match the paper preset's 200:", epochs)
    plot_study()


if __name__ == "__main__":
    main()
