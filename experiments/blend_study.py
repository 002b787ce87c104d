"""The default model: against EASE, cold, calibration, on small samples, and completing its own
training file. The comparisons are stored under runs/blend, and a rerun resumes them."""

from dataclasses import replace
from functools import cache

import numpy as np

import tagjax
from experiments.common import RUNS, compute_mean, print_markdown_table, select_rows
from tagjax.data.splits import mask_tags
from tagjax.evaluation.partition import partition
from tagjax.inference import metrics, scoring
from tagjax.training import fit

COLUMNS = {
    "recall@5": "Recall@5",
    "precision@1": "P@1",
    "calibration_error": "ECE",
    "applied_precision": "applied: precision",
    "applied_f1": "applied: F1",
}
PAPER_DATA_SETS = ("lastfm", "citeulike-a", "citeulike-t")
SAMPLE_SIZE = 300
load_data = cache(tagjax.datasets.load)


def compare_models(name, data, models, seeds=1):
    experiment = {"data": data, "models": models, "seeds": seeds, "ks": [5, 1]}
    return tagjax.run_experiment(experiment, RUNS / "blend" / name).rows


def describe_data(name, variant, **options):
    return {"source": name, "name": f"{name}, {variant}", **options}


def compare_with_ease():
    data = [describe_data(name, "tags", inputs=["tags"]) for name in PAPER_DATA_SETS]
    data += [describe_data(name, "text") for name in PAPER_DATA_SETS[1:]]
    models = {"blend": {}, "ease-plain": {"model": "ease", "preset": "plain"}}
    return compare_models("ease", data, models, seeds=3)


def evaluate_cold():
    rows = []
    for name, seeds in {"stackexchange": 3, "bibtex": 1, "citeulike-a": 1}.items():
        data = describe_data(name, "cold", cold=True)
        rows += compare_models(f"cold-{name}", data, ["blend"], seeds)
    return rows


def compare_on_small_samples():
    rows = []
    for name in (*PAPER_DATA_SETS, "stackexchange", "bibtex"):
        train, test = partition(load_data(name), 0)
        train = train.take(np.random.default_rng(0).permutation(len(train))[:SAMPLE_SIZE])
        models = ["blend", "ease", "knn", "popularity"] + ["clare"] * bool(train.label_names)
        source = replace(train, test_rows=None)
        data = describe_data(name, f"{SAMPLE_SIZE} items", source=source, test=test)
        rows += compare_models(f"sample-{name}", data, models)
    return rows


def compare_with_all_inputs():
    data = [describe_data(name, "all inputs") for name in ("stackexchange", "bibtex")]
    rows = compare_models("all-inputs", data, ["blend", "ease", "knn"])
    # It has too many tags for ease.
    source = load_data("citeulike-a", False)
    unfiltered = describe_data("citeulike-a unfiltered", "all inputs", source=source)
    return rows + compare_models("unfiltered", unfiltered, ["blend", "knn"])


def complete_training_file(name):
    """Delete a fifth of every item's tags, and return Recall@5 on training and on test items."""
    train, test = partition(load_data(name), 0)
    encoder, encoded = tagjax.Encoder.fit(train, ["tags", "text", "features"])
    rng = np.random.default_rng(0)
    seen, unseen = mask_tags(encoded, rng), mask_tags(encoder.encode(test), rng)
    fitted = fit.fit_model(tagjax.models.Blend(), seen.queries, 0).fitted
    recalls = []
    for held_out in (seen, unseen):
        ranking = scoring.rank_tags(fitted, held_out.queries, 5)
        item_recalls = metrics.compute_item_metrics(ranking.ids, held_out.hidden)["recall"]
        recalls.append(float(item_recalls[held_out.revealed > 0, -1].mean()))
    return recalls


def print_means(rows):
    table = [["data", "model", *COLUMNS.values()]]
    for name, model in dict.fromkeys((row["data"], row["model"]) for row in rows):
        group = select_rows(rows, data=name, model=model)
        means = (f"{compute_mean(group, column):.3f}".replace("nan", "") for column in COLUMNS)
        table.append([name, model, *means])
    print_markdown_table(table)


def main():
    print_means(compare_with_ease() + evaluate_cold())
    print_means(compare_on_small_samples() + compare_with_all_inputs())
    table = [["Recall@5", "training items", "unseen items", "ratio"]]
    for name in ("lastfm", "citeulike-a", "stackexchange"):
        seen, unseen = complete_training_file(name)
        table.append([name, f"{seen:.3f}", f"{unseen:.3f}", f"{seen / unseen:.2f}"])
    print_markdown_table(table)


if __name__ == "__main__":
    main()
