import json

import pytest

COLUMNS = ["--user-column", "who", "--item-column", 2]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text("who,what\na,x\na,y\nb,y\n")
    return tmp_path / "table.csv"


def test_simulate_prints_json_and_plots(cli, table, tmp_path):
    assert "--user-column" in cli("simulate", table, status=2).stderr
    options = ["--policy", "random", "--json", "--plot", tmp_path / "plot.png"]
    summary = json.loads(cli("simulate", table, *COLUMNS, *options).stdout)
    assert (summary["recall"], summary["diversity"]) == (1, 1)
    assert summary["recall_by_user"] == {"a": 1, "b": 1}
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_simulate_compares_policies(cli, table):
    arguments = ["simulate", table, *COLUMNS, "--policy", "random", "--policy", "knn"]
    arguments += ["--set", "knn.skip_passed=false", "--set", "neighbours=1"]
    summary = json.loads(cli(*arguments, "--json").stdout)
    assert {name: policy["settings"] for name, policy in summary["policies"].items()} == {
        "random": {"skip_passed": True},
        "knn": {"skip_passed": False, "neighbours": 1},
    }
    assert summary["differences"]["knn"]["recall"] == 0
    rows = [line.split()[:2] for line in cli(*arguments).stdout.splitlines()[2:]]
    assert rows == [["random", "1.0000"], ["knn", "1.0000"]]
