import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import RidgeClassifier

from tagjax.data.text import TextAnalyzer
from tagjax.data.tfidf import TfidfVectorizer

ANALYZER = TextAnalyzer()
CASES = Path(__file__).parents[1] / "cases" / "text"


def tokenize_texts(texts):
    return ANALYZER.tokenize([""] * len(texts), texts)


def fit_texts(texts, **options):
    return TfidfVectorizer.fit(ANALYZER, tokenize_texts(texts), **options)


def compute_similarities(texts, query):
    vectorizer, vectors = fit_texts(texts)
    return (vectors.words @ vectorizer.transform(tokenize_texts([query])).words.T).toarray()[:, 0]


def test_vectors_are_tf_idf_of_stems_with_title_weight():
    tokens = ANALYZER.tokenize(["Eggs", "", ""], ["egg bread bread", "computing " * 3, "bread"])
    vectorizer, vectors = TfidfVectorizer.fit(ANALYZER, tokens)
    assert list(vectorizer.find_columns(["bread", "computer", "egg", "novel"])) == [0, 1, 2, -1]
    expected = TfidfTransformer().fit_transform(np.log1p([[2, 0, 9], [0, 3, 0], [1, 0, 0]]))
    for actual in (vectors, vectorizer.transform(tokens)):
        np.testing.assert_allclose(actual.words.toarray(), expected.toarray(), rtol=1e-6)
    unseen = vectorizer.transform(tokenize_texts(["novel computed", "novel", ""]))
    np.testing.assert_array_equal(unseen.words.toarray(), [[0, 1, 0], [0, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(unseen.known_fractions, [0.5, 0, 1], atol=1e-6)
    np.testing.assert_array_equal(vectors.known_fractions, 1)


def test_analyzer_settings_change_stems_and_weights():
    analyzer = TextAnalyzer(stem_length=3, title_weight=2, max_word_length=8)
    tokens = analyzer.tokenize(["Bread"], ["breakfast breaks"])
    vectorizer, _ = TfidfVectorizer.fit(analyzer, tokens)
    assert vectorizer.count_prefixes(tokens).toarray().tolist() == [[3]]


def test_long_code_is_kept_only_if_two_items_have_it():
    vectorizer, _ = fit_texts(["4111111111111111 rtx4090ti mp3", "rtx4090ti"])
    assert list(vectorizer.find_columns(["4111111111111111", "mp3", "rtx4090ti"])) == [-1, 0, 1]


def test_lexicon_omits_codes_and_long_words_of_one_item():
    assert not len(fit_texts(["rtx4090ti correcthorsebattery", "rtx4090ti"])[0].lexicon.hashes)
    assert len(fit_texts(["correcthorsebattery"] * 2)[0].lexicon.hashes)


@pytest.mark.parametrize(
    "case",
    # These two concern the ranker, and tests/models/blend runs them.
    sorted({path.name for path in CASES.iterdir()} - {"equal-tag-counts", "off-topic"}),
)
def test_ridge_on_vectors_passes_text_case(case):
    lines = (CASES / case / "train.jsonl").read_text("utf-8").splitlines()
    items = list(map(json.loads, lines))
    queries = json.loads((CASES / case / "expected.json").read_text("utf-8"))["queries"]
    tokens, query_tokens = (
        ANALYZER.tokenize([row["title"] for row in rows], [row["text"] for row in rows])
        for rows in (items, queries)
    )
    vectorizer, vectors = TfidfVectorizer.fit(ANALYZER, tokens)
    ridge = RidgeClassifier().fit(vectors.words.toarray(), [item["tags"][0] for item in items])
    actual = ridge.predict(vectorizer.transform(query_tokens).words.toarray())
    assert list(actual) == [query["top"] for query in queries]


@pytest.mark.parametrize(
    ("known", "query"),
    [
        ("lasku", "sähkölasku"),
        ("verzekering", "reisverzekeringen"),
        ("väg", "motorväg"),
        ("Gasrechnung", "Wasserrechnung"),
        ("Vertrag", "Mietverträge"),
        ("Frühstück", "Fruehstueck"),
        ("Oel", "Öl"),
        ("talo", "talossa"),
        ("ev", "evde"),
        ("книга", "книгой"),
        ("خبز", "والخبز"),
        ("בית", "בבית"),
        ("किताब", "किताबों"),
        ("밥을", "밥이"),
        ("寿司", "今日は寿司です"),
        ("👍🏻", "👍🏿"),
        *(("bicycle", typo) for typo in ("bicylce", "bcycle", "biccycle", "bisycle")),
    ],
)
def test_unknown_word_backs_off_to_the_known_word(known, query):
    similarities = compute_similarities([known, "telescope", "kitten"], query)
    assert similarities[0] > 0.3 and not similarities[1:].any()


@pytest.mark.parametrize(
    "words",
    [
        ("ma", "má", "mà"),
        ("año", "ano"),
        ("schon", "schön"),
        ("k\u0131r", "kir"),
        ("market", "marketing"),
        ("paint", "painter"),
        ("Wasserkraft", "Wasserball"),
        ("🇩🇪", "🇪🇩"),
    ],
)
def test_training_data_separates_words_that_folding_merges(words):
    for index, word in enumerate(words):
        similarities = compute_similarities(list(words), word)
        assert similarities[index] > np.delete(similarities, index).max() + 0.2


def test_frequent_form_gets_a_column_only_if_it_predicts_a_tag():
    rows = np.arange(3_000)
    texts = [
        f"w{row} w{row + 1} {['market', 'marketing'][row % 2]} {['cook', 'cooking'][row // 2 % 2]}"
        for row in rows
    ]
    vectorizer, _ = fit_texts(texts, tags=sparse.csr_array(np.eye(2)[rows % 2]))
    offsets = vectorizer.map_words(["market", "marketing", "cook", "cooking"]).offsets
    assert np.diff(offsets).tolist() == [2, 2, 1, 1]


def test_word_table_gives_the_same_vectors_as_analysis():
    texts = ["Mietvertrag Vertrag Miete 北京", "Mietvertrag Vertrag Miete", "market marketing"] * 2
    vectorizer, _ = fit_texts([*texts, "unique"])
    assert len(vectorizer.word_table.hashes) == 6
    tokens = tokenize_texts(["Kaufvertrag market Mietvertrag xyz", "", "北京 unique", "marketing"])
    stored = TfidfVectorizer.from_arrays(ANALYZER, vectorizer.to_arrays())
    actual, expected = stored.transform(tokens), replace(stored, word_table=None).transform(tokens)
    np.testing.assert_array_equal(actual.words.toarray(), expected.words.toarray())
    np.testing.assert_array_equal(actual.known_fractions, expected.known_fractions)


def test_required_words_get_columns_without_any_item():
    vectorizer, vectors = fit_texts([], required_words=["vertrag", "北京"])
    assert vectors.words.shape == (0, 4)
    assert vectorizer.transform(tokenize_texts(["Mietvertrag"])).words.nnz == 1
    assert fit_texts([])[0].transform(tokenize_texts(["Mietvertrag"])).words.shape == (1, 0)


def test_extend_appends_new_words_and_keeps_old_columns():
    vectorizer, vectors = fit_texts(["internet cable", "cable"])
    extended = vectorizer.extend(tokenize_texts(["internship Vertrag 4111111111111111"]), 3)
    assert list(extended.find_columns(["cable", "internship", "vertrag"])) == [0, 1, 2]
    np.testing.assert_allclose(extended.idf, [*vectorizer.idf, 1 + np.log(4 / 2)], rtol=1e-6)
    actual = extended.transform(tokenize_texts(["internet cable", "Mietvertrag"])).words.toarray()
    np.testing.assert_allclose(actual, [[*vectors.words.toarray()[0], 0], [0, 0, 1]])


@given(st.lists(st.text(max_size=30), max_size=4), st.booleans())
def test_any_training_text_is_transformed_to_its_training_vector(texts, subwords):
    analyzer = TextAnalyzer(subwords=subwords)
    tokens = analyzer.tokenize(texts, texts[::-1])
    vectorizer, expected = TfidfVectorizer.fit(analyzer, tokens)
    actual = vectorizer.transform(tokens)
    np.testing.assert_allclose(actual.words.toarray(), expected.words.toarray(), rtol=1e-6)
    np.testing.assert_allclose(actual.known_fractions, expected.known_fractions, rtol=1e-6)
