import csv
import json
import re
import subprocess
import sys
from unittest.mock import Mock

import pytest

import tagjax
from tagjax.data.dataset import make_row_ids

UNSAFE_CSV = (
    'id,title,tags\n=1,One,"=1+1, [bold]x, \x1b[31mred, $a_$"\n2,Two,"=1+1, plain"\n3,One,\n'
)


@pytest.fixture
def items(write, topics):
    rows = [
        f"{topics.ids[i]},{topics.texts[i]},{topics.labels[i]},{'|'.join(topics.get_tags(i))}"
        for i in range(400)
    ]
    return write("items.csv", "\n".join(["id,text,category,tags", *rows]))


def test_demo_beats_popularity(cli):
    output = cli("demo").stdout
    model, popularity = (
        float(line.split()[1])
        for line in output.splitlines()
        if line.startswith(("blend", "popularity"))
    )
    assert re.search(r"first suggestion is right for \d+% of items", output)
    assert re.search(r"of the tags that it adds, (7[5-9]|[89]\d|100)% are right", output)
    assert "synthetic" in output and "tagjax train" in output and model > 3 * popularity


def test_help_imports_neither_jax_nor_numpy():
    code = "import sys, tagjax.cli as c; c.app(['--help'], standalone_mode=False)\n"
    code += "assert not {'jax', 'numpy'} & set(sys.modules)"
    assert (
        b"evaluate"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    )


def test_inspect_reports_counts_and_duplicates(cli, tmp_path):
    text = "id,tags,price\n1,sci-fi|Cake,3\n2,scifi|cakes,4\n3,scifi,5\n"
    overview = json.loads(cli("inspect", "-", "--json", stdin=text).stdout)
    assert [overview[key] for key in ("items", "tags", "pairs", "labels")] == [3, 4, 5, 0]
    assert overview["likely_duplicates"] == [{"scifi": 2, "sci-fi": 1}, {"Cake": 1, "cakes": 1}]
    assert "unused columns: price" in cli("inspect", "-", stdin=text).stdout


def test_train_then_suggest(cli, items, tmp_path):
    model, plots = tmp_path / "m.tagjax", [tmp_path / "graph.png", tmp_path / "steps.svg"]
    trained = cli(
        "train",
        items,
        "-o",
        model,
        "--model",
        "clare",
        "--plot-graph",
        plots[0],
        "--plot-convergence",
        plots[1],
    )
    assert "tags from tags" in trained.stderr and "popularity" in trained.stdout
    assert plots[0].read_bytes().startswith(b"\x89PNG") and "<svg" in plots[1].read_text()
    result = json.loads(
        cli("suggest", model, "--text", "code3", "-k", 1, "--json", "--explain").stdout
    )
    assert (result["label"], result["basis"], result["suggestions"][0]["tag"]) == (
        "code",
        ["text"],
        "code3",
    )
    assert result["suggestions"][0]["because"][0]["word"] == "code3"
    cli("suggest", model, "--input", items, "-o", tmp_path / "out.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [line["id"] for line in lines] == [str(n) for n in range(1, 401)]
    assert list(lines[0]) == ["id", "label", "basis", "suggestions"]


def test_model_and_suggestions_go_to_standard_output(cli, items, write):
    trained = cli("train", items, "-o", "-", "--model", "popularity")
    assert "first suggestion is right" in trained.stderr
    lines = cli("suggest", write("m", trained.stdout_bytes), "--input", items, "-o", "-").stdout
    assert [json.loads(line)["id"] for line in lines.splitlines()] == make_row_ids(400)


def test_interrupted_training_keeps_earlier_interrupted_models(cli, items, tmp_path, monkeypatch):
    interruption = tagjax.Interrupted(tagjax.train(items, "popularity"))
    monkeypatch.setitem(vars(tagjax), "train", Mock(side_effect=interruption))
    for name in ("m.interrupted.tagjax", "m.interrupted-2.tagjax"):
        assert name in cli("train", items, "-o", tmp_path / "m.tagjax", status=130).stderr
    assert len(list(tmp_path.glob("m.interrupted*"))) == 2


def test_terminal_and_csv_output_escape_user_text(cli, write, tmp_path):
    data, model, output = write("odd.csv", UNSAFE_CSV), tmp_path / "m", tmp_path / "out.csv"
    assert "too little data" in cli("train", data, "-o", model, "--model", "knn").stdout
    for result in (
        cli("suggest", model, "--tags", "plain"),
        cli("inspect", data, "--plot", tmp_path / "p.png"),
    ):
        assert "[bold]x" in result.stdout and r"\x1b[31mred" in result.stdout
    cli("suggest", model, "--input", data, "-o", output)
    rows = list(csv.DictReader(output.read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in rows] == ["'=1", "2", "3"] and "'=1+1" in rows[2].values()


def test_evaluate_applies_settings_and_draws_a_plot(cli, items, tmp_path):
    arguments = [
        "evaluate",
        items,
        "--model",
        "ease",
        "--model",
        "popularity",
        "--set",
        "ease.penalty=3",
    ]
    report = json.loads(cli(*arguments, "--json", "--group-column", "id", "-k", 4).stdout)
    assert report["split"] == "group" and report["models"]["ease"]["recall@4"] == 1
    assert report["models"]["ease"]["splits"][0]["settings"]["penalty"] == 3
    assert "95% interval" in cli(*arguments, "--plot", tmp_path / "p.pdf").stdout
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF")


def test_train_accepts_the_output_of_tune(cli, items, tmp_path):
    tuned_options = cli(
        "tune", items, "--model", "ease", "--budget", 2, "--set", "penalty=7"
    ).stdout.split()
    cli("train", items, "-o", tmp_path / "m", "--model", "ease", *tuned_options)
    assert tagjax.load(tmp_path / "m").model.penalty == 7 and len(tuned_options) == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train items.csv -o items.csv", "also an input"),
        ("train items.csv -o nowhere/m", "directory does not exist"),
        ("train sample -o items.csv", "extension of another format"),
        ("train items.csv -o m --plot-graph a.svg --plot-convergence a.svg", "Two outputs"),
        ("suggest m --input - -o items.csv", "is not a file of suggestions"),
        ("train missing.csv -o m", "no file missing.csv"),
        ("train items.csv -o m --model eas", "Did you mean 'ease'"),
        ("train items.csv -o m --set epochs", "KEY=VALUE"),
        ("suggest items.csv --tags a", "not a tagjax model"),
        ("suggest m --input items.csv -o ./items.csv", "also an input"),
        ("suggest m --input items.csv -o out.xlsx", ".jsonl or .csv"),
        ("evaluate items.csv --model ease --set knn.budget=99", "not among the models"),
        ("evaluate items.csv --plot p.txt", ".png"),
        ("tune items.csv --model popularity", "no settings"),
    ],
)
def test_invalid_arguments_exit_with_status_2(cli, items, monkeypatch, arguments, message):
    monkeypatch.chdir(items.parent)
    before = items.read_bytes()
    result = cli(*arguments.split(), status=2)
    assert message in result.stderr and not result.stdout and items.read_bytes() == before
