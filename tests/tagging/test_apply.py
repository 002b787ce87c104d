import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tagjax
from tagjax import TagjaxError

CASES = Path(__file__).parents[1] / "cases" / "writing"
URI_PREFIX = "http://example.org/subjects/"
ITEMS = "id,text,tags\na,code1 code5 code7,\nb,qqq,\nc,code1 code5 code7,code1\n"


@pytest.fixture(scope="module")
def tagger(topics):
    return tagjax.train(topics)


@pytest.fixture
def apply_model(cli, tagger, write, tmp_path):
    tagger.save(tmp_path / "m")
    arguments = ("apply", tmp_path / "m", write("new.csv", ITEMS))
    return lambda *options, **expected: cli(*arguments, *options, **expected)


@pytest.fixture
def train_case(cli, tmp_path, monkeypatch):
    def train(name, *options):
        monkeypatch.chdir(shutil.copytree(CASES / name, tmp_path / name))
        cli("train", "train.csv", "-o", "m", *options)

    return train


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_apply_fills_only_untagged_items_and_reports_the_others(apply_model, tmp_path):
    result = apply_model("-o", tmp_path / "copy.csv", "--max-tags", 2)
    first, second, third = (row["tags"] for row in read_rows(tmp_path / "copy.csv"))
    assert len(first.split(",")) == 2 and all(tag.strip() in ITEMS for tag in first.split(","))
    assert (second, third) == ("", "code1") and result.stdout.count("code") == 2
    assert "Left 1 item untagged: b." in result.stderr and "Skipped 1 tagged item" in result.stderr
    assert "popular" not in result.stderr


def test_all_items_completes_tagged_items_but_never_from_popularity(apply_model, tmp_path):
    added = tmp_path / "added.csv"
    apply_model("-o", tmp_path / "copy.csv", "--all-items", "--min-score", 0, "--added", added)
    assert [row["id"] for row in read_rows(added)] == ["a"] * 3 + ["c"] * 3


def test_precision_selects_the_threshold(tagger, write, tmp_path):
    path = write("new.csv", ITEMS)
    scores = [score for _, score in tagger.suggest(text="code1 code5 code7", k=8)]
    counts = []
    for precision in (0.3, 0.95):
        threshold, _ = tagger.model.thresholds(tagger.params, precision)
        counts.append(
            len(tagjax.apply(tagger, path, tmp_path / "copy.csv", 8, precision=precision))
        )
        assert counts[-1] == sum(score >= threshold for score in scores)
    assert counts[0] > counts[1] == 3


def test_copy_on_standard_output_is_not_mixed_with_the_listing(apply_model, tmp_path):
    apply_model("-o", tmp_path / "copy.csv")
    assert apply_model("-o", "-").stdout == (tmp_path / "copy.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o c.xlsx", ".csv"),
        ("-o m", "also an input"),
        ("-o c.csv --added c.csv", "Two outputs"),
        ("-o c.csv --added a.json", ".csv"),
        ("-o c.csv --all-items --untagged-only", "contradict"),
        ("-o c.csv --precision 75", "below 1"),
        ("-o c.csv --precision 0.9 --min-score 0.5", "only one"),
        ("-o c.csv --min-score nan", "finite"),
        ("-o c.csv --min-score 50", "between 0 and 1"),
    ],
)
def test_invalid_options_write_nothing(apply_model, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    assert message in apply_model(*options.split(), status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "new.csv"]


def test_apply_refuses_scores_that_are_not_probabilities(topics, write, tmp_path):
    with pytest.raises(TagjaxError, match="precision was not measured"):
        tagjax.apply(tagjax.train(topics, "popularity"), write("a.csv", ITEMS), tmp_path / "b.csv")


def test_change_list_is_applied_without_importing_jax(write, tmp_path):
    write("changes", "id,action,tag,to\nb,add,new,\n,rename,code1,one\n")
    write("new.csv", ITEMS)
    arguments = json.dumps(["apply", "changes", "new.csv", "-o", "copy.csv"])
    code = f"import sys, tagjax.cli; tagjax.cli.app({arguments}, standalone_mode=False)\n"
    code += "assert 'jax' not in sys.modules"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0 and b"1 tag added, 1 tag renamed" in result.stderr
    assert [row["tags"] for row in read_rows(tmp_path / "copy.csv")] == ["", "new", "one"]


def test_change_list_refuses_model_options(cli, write, tmp_path):
    arguments = (write("c.csv", "id,tag\na,x\n"), write("new.csv", ITEMS), "-o", tmp_path / "o.csv")
    assert "not a model file" in cli("apply", *arguments, "--min-score", 0, status=2).stderr


@pytest.mark.slow
def test_annif_corpus_gets_uris_instead_of_alias_names(cli, train_case):
    train_case("model-annif-aliases", "--aliases", "aliases.csv")
    cli("apply", "m", "input.tsv", "-o", "copy.tsv", "--min-score", 0.5, "--all-items")
    originals, copies = (Path(name).read_text().splitlines() for name in ("input.tsv", "copy.tsv"))
    assert all(len(copies[row]) > len(originals[row]) for row in (0, 1, 3))
    Path("blank.tsv").write_text("Dark rye loaf\t\nSmoky lentil soup\t\n")
    cli("apply", "m", "blank.tsv", "-o", "filled.tsv", "--min-score", 0.5)
    for line in copies + Path("filled.tsv").read_text().splitlines():
        subjects = line.split("\t")[1].split()
        assert subjects and all(subject.startswith(f"<{URI_PREFIX}") for subject in subjects)


def test_uris_keep_their_letter_case(topics, write, tmp_path):
    aliases = write("aliases.csv", "http://example.org/Q1,code1\n")
    tagger = tagjax.train(tagjax.clean(topics, aliases=aliases))
    corpus = write("corpus.tsv", "code1 code5 code7\t\n")
    added = tagjax.apply(tagger, corpus, tmp_path / "copy.tsv")
    assert [entry.tag for entry in added] == ["http://example.org/Q1"]


def test_item_with_only_evidence_tags_counts_as_untagged(cli, train_case):
    train_case("model-evidence-only-untagged", "--evidence-only", "evidence-only.txt")
    cli("apply", "m", "input.csv", "-o", "copy.csv", "--untagged-only", "--min-score", 0.5)
    for original, copy in zip(read_rows("input.csv"), read_rows("copy.csv"), strict=True):
        assert (copy != original) == (original["id"] in ("x1", "x2", "x5"))
        assert copy["tags"].count("inbox") == original["tags"].count("inbox")


def test_unrelated_topic_column_is_not_edited(cli, train_case):
    train_case("model-topic-is-not-tags")
    for header in ("topic", "categories"):
        Path("items.csv").write_text(Path("input.csv").read_text().replace("topic", header))
        cli("apply", "m", "items.csv", "-o", "copy.csv", "--min-score", 0.5)
        for original, copy in zip(read_rows("items.csv"), read_rows("copy.csv"), strict=True):
            assert list(copy) == [*original, "tags"] and copy.pop("tags") and copy == original


def test_review_names_similar_items_and_apply_writes_accepted_rows(cli, tagger, topics, tmp_path):
    rows = [[topics.ids[i], topics.texts[i], " ".join(topics.get_tags(i))] for i in range(400)]
    items, changes, copy = (tmp_path / name for name in ("items.csv", "changes.csv", "copy.csv"))
    with items.open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text", "tags"], ["new", "code1 code5", ""], *rows])
    first, second, *_ = tagjax.review(tagger, items, changes, untagged_only=True)
    assert {first.tag, second.tag} == {"code1", "code5"}
    assert f"“{first.tag}”" in first.reason
    similar_rows = [row for row in rows if f"“{row[1]}”" in first.reason]
    assert similar_rows and all(first.tag in row[2].split() for row in similar_rows)

    header, accepted, rejected, *others = changes.read_text("utf-8").splitlines()
    changes.write_text("\n".join([header, f"{accepted}x", f"{rejected}no", *others]), "utf-8")
    cli("apply", changes, items, "-o", copy)
    assert [row["tags"] for row in read_rows(copy)] == [first.tag, *(row[2] for row in rows)]
