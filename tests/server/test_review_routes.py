"""Reviewing through the routes that the page calls."""

import io
import os
import zipfile
from contextlib import ExitStack
from unittest import mock

import pytest
from fastapi.testclient import TestClient

import tagjax
from tagjax import Change, Dataset, TagjaxError
from tagjax.data.vocabulary import TagVocabulary
from tagjax.server.app import create_app
from tagjax.tagging.journal import get_journal_path

ITEMS = "id,title,tags\n1,Soup,db|old\n2,Cake,db\n3,Stew,\n"
AUDIT = (
    "id,action,tag,to,score,accept\n,rename,db,sql,0.9,\n2,remove,db,,0.8,no\n"
    "1,remove,old,,0.6,\n1,add,dbms,,0.3,\n"
)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "popular.tagjax"
    tagjax.train(Dataset.from_lists([["Bread", "soup"], ["Bread"]]), "popularity").save(path)
    return path


@pytest.fixture
def start_review(model_path, write, tmp_path):
    with ExitStack() as stack:

        def start(items=None, changes=tmp_path / "changes.csv", model=model_path):
            app = create_app(model, review=items or write("items.csv", ITEMS), changes=changes)
            return stack.enter_context(TestClient(app, base_url="http://localhost"))

        yield start


def list_tags(client, **query):
    groups = client.get("/review/groups", params=query).json()["groups"]
    return [(group["id"], [entry["name"] for entry in group["entries"]]) for group in groups]


def decide(client, item_id, tag, state="accepted", **fields):
    return client.post(
        "/review/decisions", json={"id": item_id, "tag": tag, "state": state, **fields}
    )


def add_tag(client, item_id, tag):
    return client.post("/review/additions", json={"id": item_id, "tag": tag})


def test_audit_list_is_resumed_filtered_and_applied(start_review, write):
    write("changes.csv", AUDIT)
    client = start_review()
    assert list_tags(client) == [(None, ["db"]), ("1", ["old", "dbms"])]
    assert list_tags(client, show="rejected") == [("2", ["db"])]
    assert list_tags(client, show="items")[-1] == ("3", [])
    assert list_tags(client, tag="SQL") == list_tags(client, tag="db") == [(None, ["db"])]
    assert list_tags(client, tag="bms") == [("1", ["dbms"])]
    assert list_tags(client, min_score=0.5, max_score=0.6) == [("1", ["old"])]

    decide(client, "", "db", action="rename", to="sql")
    decide(client, "1", "old", action="remove")
    counts = add_tag(client, "3", " bread ").json()["counts"]
    assert counts == {"undecided": 1, "accepted": 2, "rejected": 1, "added": 1}
    expected = "id,title,tags\n1,Soup,sql\n2,Cake,sql\n3,Stew,Bread\n"
    assert client.get("/review/copy").text == expected


def test_decision_is_flushed_without_rewriting_list(start_review, tmp_path):
    client, path = start_review(), tmp_path / "changes.csv"
    content, flushed_inodes = path.read_bytes(), []
    with (
        mock.patch(
            "os.fsync", lambda descriptor: flushed_inodes.append(os.fstat(descriptor).st_ino)
        ),
        mock.patch("threading.Timer"),
    ):
        decide(client, "1", "soup")
    assert flushed_inodes == [tmp_path.stat().st_ino, get_journal_path(path).stat().st_ino]
    assert path.read_bytes() == content


def test_failed_write_is_not_confirmed(start_review):
    client = start_review()
    with mock.patch("os.fsync", side_effect=OSError(28, "No space left on device")):
        response = decide(client, "1", "soup")
    assert (response.status_code, list_tags(client, show="accepted")) == (507, [])


def test_stale_tab_and_second_server_cannot_replace_decision(start_review):
    client = start_review()
    decide(client, "1", "soup")
    response = decide(client, "1", "soup", "rejected")
    assert (response.status_code, response.json()["entry"]["state"]) == (409, "accepted")
    assert decide(client, "1", "soup", "rejected", previous="accepted").status_code == 200
    with pytest.raises(TagjaxError, match="Another `tagjax serve` is reviewing"):
        start_review()


def test_shutdown_moves_decisions_into_list(model_path, write):
    path = write("changes.csv", "id,tag,accept\n1,a,\n")
    app = create_app(model_path, review=write("items.csv", ITEMS), changes=path)
    with TestClient(app, base_url="http://localhost") as client:
        decide(client, "1", "a", "rejected")
        add_tag(client, "2", "b")
        add_tag(client, "2", "withdrawn")
        decide(client, "2", "withdrawn", "undecided", previous="accepted")
    assert path.read_text() == "id,tag,accept\n1,a,no\n2,b,yes\n"
    assert not get_journal_path(path).exists()


@pytest.mark.parametrize(
    ("item_id", "tag", "message"),
    [
        ("1", "DB", "already has"),
        ("1", " ", "is empty"),
        ("1", "a|b", "would split it"),
        ("1", "=1+1", "formula"),
        ("9", "a", "no item with the id '9'"),
    ],
)
def test_invalid_addition_names_its_cause(start_review, item_id, tag, message):
    response = add_tag(start_review(), item_id, tag)
    assert response.status_code == 400
    assert message in response.json()["detail"]


def test_vocabulary_label_is_stored_as_id(start_review, tmp_path):
    vocabulary = TagVocabulary(["urn:1", "urn:2"], {"en": ["Cats", "Dogs"]})
    tagger = tagjax.train(Dataset.from_lists([["Cats"]]), "popularity", vocabulary=vocabulary)
    tagger.save(tmp_path / "pets.tagjax")
    client = start_review(model=tmp_path / "pets.tagjax")
    assert add_tag(client, "3", "dogs").json()["entry"]["name"] == "Dogs"
    assert add_tag(client, "3", "birds").status_code == 400
    assert list_tags(client)[-1] == ("3", ["Cats", "Dogs"])
    expected = Change("3", "urn:2", title="Stew", reason="Dogs: Added during review.")
    assert tagjax.read_changes(tmp_path / "changes.csv") == [expected]


@pytest.mark.parametrize(
    ("content", "message"), [("id,tag\n7,a\n", "lacks 1 item"), (ITEMS, "not a change list")]
)
def test_unrelated_changes_file_is_refused_and_unchanged(start_review, write, content, message):
    path = write("changes.csv", content)
    with pytest.raises(TagjaxError, match=message):
        start_review()
    assert path.read_text() == content


def test_file_name_is_encoded_in_download_header(start_review, write):
    response = start_review(write('a";\r\nb: é.csv', ITEMS)).get("/review/copy")
    expected = "attachment; filename*=UTF-8''tagged-a%22%3B%0D%0Ab%3A%20%C3%A9.csv"
    assert response.headers["Content-Disposition"] == expected


def test_copy_of_directory_is_archive_without_hidden_files(start_review, write, tmp_path):
    (tmp_path / "notes").mkdir()
    write("notes/a.md", "---\ntags: [db]\n---\nText\n")
    write("notes/.secret", "hidden")
    client = start_review(tmp_path / "notes")
    decide(client, "a.md", "soup")
    archive = zipfile.ZipFile(io.BytesIO(client.get("/review/copy").content))
    assert archive.namelist() == ["a.md"]
    assert b"tags: [db, soup]" in archive.read("a.md")


def test_page_has_strict_policy_and_limits_typed_items(start_review):
    client = start_review()
    policy = client.get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert client.get("/page/static/page.py").status_code == 404
    item = {"project": "popular", "title": "a" * 100_000}
    assert client.post("/page/suggest", json=item).status_code == 400
