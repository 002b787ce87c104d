import csv
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

import tagjax
from tagjax import TagjaxError
from tagjax.core.compilation import record_compilations
from tagjax.evaluation.experiment import report
from tagjax.models import Popularity
from tests.support import SETTINGS, make_topic_dataset

SWEEP = """
data = ["items.csv"]
seeds = 2
[models.ease]
penalty = [1, 1000]
[models.popularity]
"""
KILL_AFTER_THREE_CELLS = """
import os, signal, sys, tagjax

def kill(progress):
    if progress.task == "cells" and progress.done == 3:
        os.kill(os.getpid(), signal.SIGKILL)

tagjax.run_experiment(sys.argv[1], sys.argv[2], run=tagjax.Run(kill))
"""
plot_reports = report.plot_reports


@pytest.fixture(autouse=True)
def skip_plot(monkeypatch):
    """Drawing takes longer than these experiments do. Two tests restore it."""
    monkeypatch.setattr(report, "plot_reports", lambda *arguments: None)


@pytest.fixture
def sweep(tmp_path, topics):
    lines = [f"{'|'.join(topics.get_tags(row))},=item{row}" for row in range(len(topics))]
    (tmp_path / "items.csv").write_text("\n".join(["tags,id", *lines]))
    (tmp_path / "sweep.toml").write_text("\ufeff" + SWEEP, encoding="utf-8")
    return tmp_path / "sweep.toml"


def read_rows(path):
    rows = csv.DictReader(path.read_text("utf-8").splitlines())
    return [{key: v for key, v in row.items() if not key.endswith("_seconds")} for row in rows]


def test_run_command_writes_the_same_metrics_as_evaluate(sweep, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(report, "plot_reports", plot_reports)
    output = tmp_path / "new" / "results"
    assert "ease penalty=1000.0" in cli("run", sweep, "-o", output).stdout
    rows, items = read_rows(output / "results.csv"), read_rows(output / "items.csv")
    assert [(row["model"], row["penalty"], row["seed"]) for row in rows[1:5]] == [
        ("ease", "1.0", "1"),
        ("ease", "1000.0", "0"),
        ("ease", "1000.0", "1"),
        ("popularity", "", "0"),
    ]
    expected = tagjax.evaluate(tmp_path / "items.csv", "popularity", seeds=2)["popularity"]
    assert float(rows[5]["ndcg@10"]) == expected["splits"][1]["ndcg@10"]
    assert rows[5]["jax_version"] and rows[5]["processor"]
    item_values = [float(item["ndcg@10"]) for item in items if item["model"] == "popularity"]
    assert len(items) == 6 * 80 and sum(item_values) / 160 == pytest.approx(expected["ndcg@10"])
    assert items[0]["item"].startswith("'=item")
    low, high = expected["intervals"]["recall@5"]
    assert f"{low:.3f}–{high:.3f}" in (output / "tables.md").read_text("utf-8")
    assert f"{low:.3f}--{high:.3f}" in (output / "tables.tex").read_text("utf-8")
    assert (output / "results.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_run_resumes_to_the_same_results(sweep, tmp_path):
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    process = subprocess.run([sys.executable, "-c", KILL_AFTER_THREE_CELLS, sweep, killed])
    assert process.returncode == -signal.SIGKILL
    assert tagjax.run_experiment(sweep, killed).executed_count == 3
    assert tagjax.run_experiment(sweep, whole).executed_count == 6
    for name in ("results.csv", "items.csv"):
        assert read_rows(killed / name) == read_rows(whole / name)


def test_rerun_executes_only_changed_missing_or_corrupt_cells(sweep, tmp_path):
    def count_executed_cells():
        return tagjax.run_experiment(sweep, tmp_path / "out").executed_count

    assert [count_executed_cells(), count_executed_cells()] == [6, 0]
    next((tmp_path / "out" / "cells").glob("*.npz")).write_bytes(b"PK\x03\x04 truncated")
    assert count_executed_cells() == 1
    sweep.write_text(SWEEP.replace("[1, 1000]", "[2, 1e3]"))
    assert count_executed_cells() == 2
    penalties = {row["penalty"] for row in read_rows(tmp_path / "out" / "results.csv")}
    assert penalties == {"2.0", "1000.0", ""}
    items = tmp_path / "items.csv"
    items.write_text(items.read_text().replace("bread0", "code0", 1))
    assert count_executed_cells() == 6


@pytest.mark.parametrize("first_index", [0, 1])
def test_shards_merge_in_one_directory_or_by_copying(sweep, tmp_path, first_index):
    for index, name in enumerate("aab", first_index):
        result = tagjax.run_experiment(sweep, tmp_path / name, shard=(index, 3))
        assert result.executed_count == 2 and not result.comparisons
    assert len(read_rows(tmp_path / "a" / "results.csv")) == 4
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    merged = tagjax.run_experiment(sweep, tmp_path / "a")
    assert merged.executed_count == 0 and len(merged.comparisons["items.csv"].models) == 3


def test_neural_sweep_compiles_once_and_marks_divergence(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "plot_reports", plot_reports)
    settings = SETTINGS["mult-dae"] | {"epochs": 3, "refit": False}
    first = {"data": topics, "models": {"mult-dae": settings}}
    tagjax.run_experiment(first, tmp_path / "first")
    grid = settings | {"learning_rate": [1e38, 0.02], "noise": [0.3, 0.5]}
    experiment = {"data": topics, "seeds": 3, "models": {"mult-dae": grid}}
    with record_compilations() as log:
        rows = tagjax.run_experiment(experiment, tmp_path / "threads", jobs=3).rows
    assert log.programs == []
    assert [row["status"] for row in rows] == ["diverged"] * 6 + ["ok"] * 6
    assert rows[0]["recall@5"] is None and "diverged" in rows[0]["error"]
    assert "| 3 diverged |" in (tmp_path / "threads" / "tables.md").read_text("utf-8")
    assert len(read_rows(tmp_path / "threads" / "history.csv")) == 6 * 3

    monkeypatch.setattr(report, "plot_reports", lambda *arguments: None)
    assert tagjax.run_experiment(experiment, tmp_path / "threads").executed_count == 0
    tagjax.run_experiment(experiment, tmp_path / "serial", jobs=1)
    expected = read_rows(tmp_path / "serial" / "results.csv")
    assert read_rows(tmp_path / "threads" / "results.csv") == expected


def test_split_seeds_are_crossed_with_training_seeds(topics, tmp_path):
    experiment = {"data": topics, "seeds": 2, "split_seeds": [7, 8], "models": ["popularity"]}
    metrics = {"hit": lambda ranked: ranked.hits.any(axis=1)}
    result = tagjax.run_experiment(experiment, tmp_path, metrics=metrics)
    seeds = [(row["split_seed"], row["seed"]) for row in result.rows]
    assert seeds == [(7, 0), (7, 1), (8, 0), (8, 1)]
    values = [row["ndcg@10"] for row in result.rows]
    assert values[0] == values[1] != values[2] == values[3]
    assert result.rows[0]["hit@5"] == result.rows[0]["recall@5"]
    assert result.comparisons["data"].about["test_items"] == 160


def test_failed_cell_is_marked_and_retried(topics, tmp_path):
    attempts = []

    @dataclass(frozen=True)
    class TooLarge(Popularity):
        def fit(self, key, data, run):
            attempts.append(1)
            raise MemoryError

    experiment = {"data": topics, "models": {"large": {"model": TooLarge}, "popularity": {}}}
    for _ in range(2):
        rows = tagjax.run_experiment(experiment, tmp_path).rows
        assert [row["status"] for row in rows] == ["failed", "ok"]
    assert len(attempts) == 2


def test_data_options_and_names_with_markup(sweep, tmp_path):
    name = r"=a|b_$x$ \input{c} 5%"
    source = {"source": tmp_path / "items.csv", "name": name, "stop_tags": ["bread0"]}
    test = replace(make_topic_dataset(30, seed=1), texts=None)
    experiment = {"data": [source | {"test": test, "cold": True}], "models": ["popularity"]}
    about = tagjax.run_experiment(experiment, tmp_path / "out").comparisons[name].about
    assert (about["counts"]["tags"], about["test_items"], about["cold"]) == (31, 30, True)
    assert read_rows(tmp_path / "out" / "results.csv")[0]["data"] == f"'{name}"
    assert r"a\|b\_\$x\$ \\input" in (tmp_path / "out" / "tables.md").read_text("utf-8")
    assert r"\textbackslash{}input\{c\} 5\%" in (tmp_path / "out" / "tables.tex").read_text("utf-8")


def test_files_that_no_experiment_wrote_are_not_replaced(sweep, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(TagjaxError, match="not written by an experiment"):
        tagjax.run_experiment(sweep, tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 2", "seed = 2", "Did you mean 'seeds'"),
        ("seeds = 2", "seeds = 2.5", "seeds must be"),
        ("seeds = 2", "seeds = 9999", "the limit is 10,000"),
        ("seeds = 2", "cold = 'no'", "cold must be of type bool"),
        ("seeds = 2", "cold = true", "suggests only from known tags"),
        ("seeds = 2", "seeds = ", "not valid TOML"),
        ("[1, 1000]", "[1, -1]", "In [models.ease]: penalty must be"),
        ("[1, 1000]", "[]", "empty list"),
        ("[1, 1000]", "1\nseeds = 3", "Move seeds above"),
        ("popularity", "popular", "Unknown model"),
        ('"items.csv"', '"items.csv", "items.csv"', "Two data sets"),
        ('"items.csv"', '{source = "items.csv", tag_column = 1}', "'tags_column'"),
        ("items.csv", "absent.csv", "no file"),
    ],
)
def test_invalid_experiment_is_rejected_before_any_output(sweep, tmp_path, cli, old, new, message):
    sweep.write_text(SWEEP.replace(old, new))
    assert message in cli("run", sweep, "-o", tmp_path / "out", status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("shard", ["3/2", "1", "0/0"])
def test_invalid_shard_is_rejected(sweep, tmp_path, cli, shard):
    assert "I/N" in cli("run", sweep, "-o", tmp_path / "out", "--shard", shard, status=2).stderr
