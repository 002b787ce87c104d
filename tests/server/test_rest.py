"""The REST API, in-process. The expected answers come from the Python API and from Annif's."""

import json
import logging
from urllib.parse import urlencode

import numpy as np
import pytest
from fastapi.testclient import TestClient

import tagjax
from tagjax.core.compilation import record_compilations
from tagjax.data.vocabulary import TagVocabulary, VocabularyEntry
from tagjax.server import limits
from tagjax.server.app import create_app
from tagjax.server.schemas import Query, SuggestOptions
from tests.stored.make_format1 import DIRECTORY

BLEND = DIRECTORY / "blend-all.model"
SUGGEST, BATCH = "/v1/projects/blend-all/suggest", "/v1/projects/blend-all/suggest-batch"
SUBJECTS = "/v1/projects/subjects"
FORM = {"content-type": "application/x-www-form-urlencoded"}
TEXT = "programming-3 word24 Cafés 北京烤鸭"
BREAD, YEAST, SALT = (f"http://example.org/{name}" for name in ("bread", "yeast", "salt"))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    entries = [
        VocabularyEntry(BREAD, [("en", "bread"), ("de", "Brot")], notation="641.8"),
        VocabularyEntry(YEAST, [("en", "yeast"), ("de", "Hefe")]),
        VocabularyEntry(SALT, [("en", "salt"), ("de", "Salz")]),
    ]
    data = tagjax.Dataset.from_lists([[BREAD, YEAST], [BREAD, SALT], [BREAD, YEAST], [BREAD]])
    path = tmp_path_factory.mktemp("models") / "subjects.tagjax"
    tagjax.train(data, "popularity", vocabulary=TagVocabulary.from_entries(entries)).save(path)
    with TestClient(create_app([BLEND, path]), base_url="http://localhost") as client:
        yield client


@pytest.fixture(scope="module")
def tagger():
    return tagjax.load(BLEND)


def assert_same_suggestions(response, expected):
    assert [entry["uri"] for entry in response["results"]] == expected.tags
    assert [entry["label"] for entry in response["results"]] == expected.tags
    scores = [entry["score"] for entry in response["results"]]
    assert scores == pytest.approx([score for _, score in expected], rel=1e-4)


def assert_problem(response, status, detail):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() == {"type", "title", "status", "detail"}
    assert response.json()["status"] == status and detail in response.json()["detail"]


def test_projects_and_vocabularies_have_annifs_fields(client):
    assert client.get("/v1/").json()["version"] == tagjax.__version__
    blend, subjects = client.get("/v1/projects").json()["projects"]
    assert client.get(SUBJECTS).json() == subjects
    assert subjects.pop("modification_time").endswith("Z")
    vocabulary = {"vocab_id": "subjects", "languages": ["de", "en"], "size": 3, "loaded": True}
    assert subjects == {
        "project_id": "subjects",
        "name": "subjects",
        "language": "en",
        "backend": {"backend_id": "popularity"},
        "vocab": vocabulary,
        "vocab_language": "en",
        "is_trained": True,
    }
    assert client.get("/v1/vocabs").json() == {"vocabs": [blend["vocab"], vocabulary]}


def test_suggest_gives_labels_notations_and_an_inclusive_threshold(client):
    response = client.post(
        f"{SUBJECTS}/suggest", data={"text": "", "threshold": 0.5, "language": "de"}
    )
    assert response.json() == {
        "results": [
            {"uri": BREAD, "label": "Brot", "notation": "641.8", "score": 1.0},
            {"uri": YEAST, "label": "Hefe", "notation": None, "score": 0.5},
        ]
    }


@pytest.mark.parametrize("limit", [None, 1, 25, limits.MAX_LIMIT])
def test_suggest_equals_the_python_api(client, tagger, limit):
    form = {"text": TEXT} | ({} if limit is None else {"limit": limit})
    expected = tagger.suggest(text=TEXT, k=limit or 10)
    assert_same_suggestions(client.post(SUGGEST, data=form).json(), expected)


def test_form_and_json_take_every_input(client, tagger):
    item = {"title": "music-4", "text": TEXT, "label": "music", "features": [-1.1, 0, 4, 0.5]}
    tags = ["music-0", "Music-1"]
    expected = tagger.suggest(tags, **item, k=10)
    assert_same_suggestions(client.post(SUGGEST, json=item | {"tags": tags}).json(), expected)
    assert_same_suggestions(client.post(SUGGEST, data=item | {"tags": tags}).json(), expected)
    form = {"metadata_title": "music-4", "metadata_year": "2020", "text": TEXT, "label": "music"}
    form |= {"tags": "music-0, Music-1", "features": "-1.1, 0, 4, 0.5"}
    assert_same_suggestions(client.post(SUGGEST, data=form).json(), expected)


def test_form_may_have_unescaped_utf8(client, tagger):
    response = client.post(SUGGEST, content=f"text={TEXT}".encode(), headers=FORM)
    assert_same_suggestions(response.json(), tagger.suggest(text=TEXT, k=10))


def test_explain_returns_the_reasons_of_the_python_api(client, tagger):
    expected = tagger.suggest(["music-0"], text=TEXT, k=10, explain=True)
    response = client.post(
        SUGGEST, json={"tags": ["music-0"], "text": TEXT, "explain": True}
    ).json()
    assert (response["basis"], response["label"]) == (expected.basis, expected.label)
    actual = {entry["uri"]: entry["because"] for entry in response["results"]}
    assert any(actual.values())
    assert actual == {tag: [reason._asdict() for reason in expected.because[tag]] for tag in actual}


@pytest.mark.parametrize("form", [{"text": ""}, {"text": "zzzz"}, {"text": TEXT, "limit": 0}])
def test_unusable_input_and_limit_0_give_no_results(client, form):
    assert client.post(SUGGEST, data=form).json() == {"results": []}


def test_label_alone_gives_results(client, tagger):
    response = client.post(SUGGEST, json={"label": "Music", "limit": 3}).json()
    assert_same_suggestions(response, tagger.suggest(label="music", k=3))


def test_batch_keeps_order_and_ids(client, tagger):
    documents = [{"text": f"music-{index % 7} word{index}"} for index in range(32)]
    documents[1] |= {"document_id": "second", "metadata": {"year": "2020"}}
    results = client.post(BATCH, params={"limit": 3}, json={"documents": documents}).json()
    assert [result["document_id"] for result in results] == [None, "second"] + [None] * 30
    for document, result in zip(documents, results, strict=True):
        assert_same_suggestions(result, tagger.suggest(text=document["text"], k=3))
    assert client.post(BATCH, json={"documents": []}).json() == []


def test_no_request_compiles(client):
    with record_compilations() as log:
        for count, limit in ((1, 3), (2, 50), (5, 7), (32, 100)):
            documents = [{"text": TEXT * 50 * count, "tags": ["music-0"]}] * count
            parameters = {"limit": limit, "explain": True}
            response = client.post(BATCH, params=parameters, json={"documents": documents})
            assert response.status_code == 200
    assert log.programs == []


def test_concurrent_jobs_get_their_own_answers_and_errors(client, tagger):
    project, rng = client.app.state.projects["blend-all"], np.random.default_rng(0)
    texts = [f"music-{index % 7} word{index}" for index in range(40)]
    limit_values = rng.choice([1, 10, 40], len(texts)).tolist()
    futures = []
    for index, (text, limit) in enumerate(zip(texts, limit_values, strict=True)):
        query = Query(text=text, tags=[f"private{index}"], features=[1.0] if index == 20 else None)
        futures.append(project.suggest([query], SuggestOptions(limit=limit)))
    assert "features has 1 values" in str(futures[20].exception())
    for index in set(range(40)) - {20}:
        ((_, item, result),) = futures[index].result()
        limit = limit_values[index]
        assert result.tags[:limit] == tagger.suggest(text=texts[index], k=limit).tags
        assert item.unknown_tags == [f"private{index}"]


def test_requests_are_not_logged(client, caplog):
    with caplog.at_level(logging.DEBUG, "tagjax"):
        response = client.post(
            SUGGEST, json={"text": "secret", "tags": "secret", "label": "secret"}
        )
    assert response.json() == {"results": [], "unknown_tags": ["secret"]}
    assert not [record for record in caplog.records if record.name == "tagjax"]


@pytest.mark.parametrize(
    ("form", "detail"),
    [
        ({}, "text is required"),
        ({"text": "a", "limit": -1}, "limit"),
        ({"text": "a", "limit": 2**31}, "limit"),
        ({"text": "a", "limit": "ten"}, "limit"),
        ({"text": "a", "threshold": 1.5}, "threshold"),
        ({"text": "a", "threshold": "nan"}, "threshold"),
        ({"text": "a", "language": "fi"}, "language 'fi' is not supported"),
        ({"text": "a", "explain": "true", "limit": 101}, "at most 100"),
        ({"text": b"\xff"}, "UTF-8"),
        ({"text": "a" * (limits.MAX_TEXT_LENGTH + 1)}, f"{limits.MAX_TEXT_LENGTH} characters"),
        ({"tags": "a," * (limits.MAX_TAGS + 1)}, f"the limit is {limits.MAX_TAGS}"),
        ({"features": "1,2"}, "the model takes 4"),
        ({"features": "1,2,3,1e39"}, "features.3"),
        (dict.fromkeys(range(1_001), ""), "1,000 fields"),
    ],
)
def test_invalid_form_gets_400(client, form, detail):
    assert_problem(client.post(SUGGEST, content=urlencode(form), headers=FORM), 400, detail)


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ("{", "JSON"),
        ("{}", "documents"),
        ('{"documents": [{"document_id": "a"}]}', "text is required"),
        ('{"documents": [{"text": "\\ud800"}]}', "text"),
        ('{"documents": [{"text": "a", "metadata": {"year": 1}}]}', "metadata.year"),
        (json.dumps({"documents": [{"text": "a"}] * 33}), "at most 32"),
    ],
)
def test_invalid_batch_gets_400(client, body, detail):
    response = client.post(BATCH, content=body, headers={"content-type": "application/json"})
    assert_problem(response, 400, detail)


def test_other_errors_have_annifs_status_codes(client):
    assert_problem(client.get("/v1/projects/missing"), 404, "'missing' not found")
    assert_problem(client.post("/v1/projects/missing/suggest", data={"text": "a"}), 404, "missing")
    assert_problem(client.post("/v1/projects/missing/learn", json=[]), 404, "missing")
    assert_problem(client.post(f"{SUBJECTS}/learn", json=[]), 403, "--learn")
    assert_problem(client.post(SUGGEST, files={"text": (None, "a")}), 415, "multipart/form-data")


def test_openapi_page_loads_only_local_files(client):
    page = client.get("/docs").text
    urls = [word.split('"')[1] for word in page.split() if word.startswith(("src=", "href="))]
    assert len(urls) == 3 and page.count("://") == page.count("http://localhost/")
    assert all(client.get(url).status_code == 200 for url in urls)
    operation = client.get("/v1/openapi.json").json()["paths"]["/v1/projects/{project_id}/learn"]
    assert operation["post"]["parameters"][0]["schema"]["enum"] == ["blend-all", "subjects"]


def test_equal_stems_are_refused(tmp_path):
    with pytest.raises(tagjax.TagjaxError, match="project id 'blend-all'"):
        create_app([BLEND, tmp_path / "blend-all.tagjax"])
