import json

import numpy as np
import pytest
from scipy import special

X = np.random.default_rng(0).normal(size=(150, 2))
DEGREES = special.softmax(X[:, :1] * X[:, 1:] * [1, 0, -1], axis=1)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "table.csv"
    np.savetxt(path, np.hstack([X, DEGREES]), delimiter=",", header="u,v,=a,b,c", comments="")
    return path


@pytest.fixture
def new_rows(tmp_path):
    (tmp_path / "new.csv").write_text("v,id,u\n1.5,x,1.5\n1.5,y,-1.5\n")
    return tmp_path / "new.csv"


def test_ldl_cross_validates_beside_mean_baseline(cli, table):
    metrics = json.loads(cli("ldl", table, "--model", "knn", "--json").stdout)
    expected = special.rel_entr(DEGREES, DEGREES.mean(0)).sum(1).mean()
    assert metrics["kl"] < metrics["mean"]["kl"] == pytest.approx(expected, rel=0.03)


def test_ldl_writes_predictions_as_csv(cli, table, new_rows, tmp_path):
    cli("ldl", table, "--model", "knn", "--input", new_rows, "-o", tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").split()
    header, first, second = (line.split(",") for line in lines)
    assert header == ["id", "'=a", "b", "c"] and float(first[1]) > 0.5 > float(second[1])


def test_saved_model_predicts_as_fresh_fit_does(cli, table, new_rows, tmp_path):
    table.chmod(0o600)
    cli("ldl", table, "--model", "knn", "--save", tmp_path / "model")
    expected = cli("ldl", table, "--model", "knn", "--input", new_rows).stdout
    assert cli("ldl", tmp_path / "model", "--input", new_rows).stdout == expected
    assert (tmp_path / "model").stat().st_mode & 0o077 == 0
    assert "--input" in cli("ldl", tmp_path / "model", status=2).stderr
    result = cli("ldl", tmp_path / "model", "--input", new_rows, "--model", "mean", status=2)
    assert "do not apply" in result.stderr


def test_save_does_not_replace_data(cli, table, new_rows):
    contents = table.read_bytes(), new_rows.read_bytes()
    assert "also an input" in cli("ldl", table, "--save", table, status=2).stderr
    cli("ldl", table, "--save", new_rows, status=2)
    assert (table.read_bytes(), new_rows.read_bytes()) == contents
