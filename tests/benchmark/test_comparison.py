import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tagjax.benchmark.comparison import compare_runs, is_within_noise, load_run

VERSION_0_1_RUN = Path(__file__).with_name("run_0.1.0.json")


def make_row(seconds, quartiles, repeats=5):
    return {"seconds": seconds, "quartiles": quartiles, "repeats": repeats}


@pytest.fixture
def later_run():
    """In it, the step is twice as fast, ease has another shape, admm is wrong and top-k is gone."""
    run = load_run(VERSION_0_1_RUN) | {"processor": "Other CPU"}
    run["versions"]["jax"] = "0.0"
    step, _, ease, admm, _ = run["workloads"]
    step |= make_row(step["seconds"] / 2, [seconds / 2 for seconds in step["quartiles"]])
    step |= {"flops": 3e9, "traffic_bytes": 3e7, "batch_size": 500}
    ease["shape"]["tags"] += 1
    admm["status"] = "wrong"
    run["workloads"].pop()
    return run


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (make_row(1.04, [1.04, 1.04]), True),
        (make_row(1.06, [1.06, 1.06]), False),
        (make_row(1.5, [1.02, 1.6]), True),
        (make_row(0.5, [0.4, 0.9]), False),
        (make_row(9.0, [9.0, 9.0], repeats=2), None),
    ],
)
def test_is_within_noise(row, expected):
    baseline = make_row(1.0, [1.0, 1.0])
    assert is_within_noise(baseline, row) is is_within_noise(row, baseline) is expected


def test_speedup_requires_correct_rows_of_one_shape(later_run):
    comparison = compare_runs({"a": load_run(VERSION_0_1_RUN), "b": later_run})
    rows = [rows["b"] for rows in comparison["workloads"].values()]
    assert [row.get("speedup") for row in rows] == [2, 1, None, None, None]
    assert [row.get("within_noise") for row in rows[:2]] == [False, True]
    assert rows[-1] == {"status": "not run"}
    differences = comparison["differences"]
    assert set(differences) == {"jax", "shape of ease, small", "batch size of tr-aae step, small"}
    assert differences["shape of ease, small"] == {"a": "1,000 × 400", "b": "1,000 × 401"}


def test_compare_command_prints_a_table_or_json(cli, write, later_run):
    # PowerShell's > writes UTF-16.
    arguments = ("bench", "--compare", VERSION_0_1_RUN, write("b", json.dumps(later_run), "utf-16"))
    header, _, step, _, epoch, *other_lines = cli(*arguments).stdout.splitlines()
    assert all(column in header for column in ("quartiles", "compile s", "peak GB"))
    assert step.endswith("2.00×") and epoch.endswith("within noise")
    assert "Differs in jax: 0.12.2 vs 0.0" in other_lines
    workloads = json.loads(cli(*arguments, "--json").stdout)["workloads"]
    assert workloads["tr-aae step, small"][str(arguments[-1])]["speedup"] == 2


def test_plots_show_run_names_as_plain_text(cli, write, later_run, tmp_path, monkeypatch):
    import matplotlib

    monkeypatch.chdir(tmp_path)
    write("_$x$.json", json.dumps(later_run))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        cli("bench", "--compare", "_$x$.json", "--plot", "times.svg", "--roofline", "roof.svg")
    assert {"_$x$.json", "ease, small"} <= set(ElementTree.parse("times.svg").getroot().itertext())
    assert {"_$x$.json", "batch 500"} <= set(ElementTree.parse("roof.svg").getroot().itertext())


def test_roofline_requires_operation_counts(cli, tmp_path):
    result = cli("bench", "--compare", VERSION_0_1_RUN, "--roofline", tmp_path / "r.png", status=2)
    assert "no workload with an operation count" in result.stderr
    assert not (tmp_path / "r.png").exists()


def test_plot_does_not_replace_a_saved_run(cli, write):
    path = write("run.svg", VERSION_0_1_RUN.read_bytes())
    cli("bench", "--compare", path, "--plot", path, status=2)
    assert path.read_bytes() == VERSION_0_1_RUN.read_bytes()


@pytest.mark.parametrize(
    "change",
    [{"seconds": 0}, {"seconds": float("nan")}, {"quartiles": [1]}, {"status": 3}, {"name": 3}],
)
def test_invalid_rows_are_refused(cli, write, later_run, change):
    later_run["workloads"][0] |= change
    path = write("run.json", json.dumps(later_run))
    assert "not a saved run" in cli("bench", "--compare", path, status=2).stderr


@pytest.mark.parametrize("content", ["[]", "", "workload,ms"])
def test_other_files_are_refused(cli, write, content):
    assert "not a saved run" in cli("bench", "--compare", write("x", content), status=2).stderr
