import pytest

from tagjax.data.folding import fold_marks
from tagjax.data.language import normalize_language
from tagjax.data.segmentation import list_ngrams
from tagjax.data.text import TextAnalyzer, strip_html
from tagjax.errors import TagjaxError

ANALYZER = TextAnalyzer()
FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


def compute_stems(text, analyzer=ANALYZER):
    return analyzer.stem_words(analyzer.split_words(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("R, UK and C++ (not C#).", ["r", "uk", "and", "c++", "not", "c#"]),
        ('<p class="x">Fish&amp;<b>chips</b></p><script>var a</script>', ["fish", "chips"]),
        ("Use <script> twice: <script> fails", ["use", "twice", "fails"]),
        ("if a < b and c > d", ["if", "a", "b", "and", "c", "d"]),
        ("北京是AI。ﾗｰﾒﾝ", ["北京是", "ai", "ラーメン"]),
        ("CAFE\u0301 हिन्दी", ["café", "हिन्दी"]),
        ("Rech&shy;nung Woh\u200bnung \ufeffmi\u200cx\u200e", ["rechnung", "wohnung", "mix"]),
        ("\uff27\uff30\uff35 \ufb01lter Acme™", ["gpu", "filter", "acme"]),
        (f"so❤\ufe0f👍🏽{FAMILY}🇩🇪🇫🇷{SCOTLAND}", ["so", "❤", "👍🏽", FAMILY, "🇩🇪", "🇫🇷", SCOTLAND]),
        ("x" * 41 + " " + "北" * 41, ["北" * 41]),
    ],
)
def test_split_words(text, expected):
    assert ANALYZER.split_words(strip_html(text)) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("öğretmen ışık", "OGRETMEN IŞIK"),
        ("İLAÇ", "ilaç"),
        ("Straße", "STRASSE"),
        ("Łódź søster Việt đường", "Lodz soster Viet duong"),
        ("ΟΔΟΣ ΚΑΦΕΣ", "οδός καφές"),
        ("ёлка моло\u0301ко", "елка молоко"),
        ("שָׁלוֹם", "שלום"),
        ("مَدْرَسَة أحمد كتـــاب ٢٠٢٤", "مدرسه احمد کتاب 2024"),
        ("ज़रूर हँसी", "जरूर हंसी"),
        ("baking filters theories chopped", "bake filtering theory chop"),
        ("neuronalen Netzen", "Neuronales Netz"),
    ],
)
def test_spellings_of_one_word_have_one_stem(first, second):
    assert compute_stems(first) == compute_stems(second)


@pytest.mark.parametrize("word", ["किला", "हिन्दी", "ข้าว", "がっこう", "학교", "ދިވެހި"])
def test_marks_that_are_part_of_the_spelling_are_kept(word):
    assert fold_marks(word) == word


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("北京是", ["北", "京", "是", "北京", "京是"]),
        ("ข้าว", ["ข้", "า", "ว", "ข้า", "าว", "ข้าว"]),
        ("བོད་སྐད་", ["བོད", "སྐད", "བོདསྐད"]),
        ("ꦗꦮ", ["ꦗ", "ꦮ", "ꦗꦮ"]),
        ("👍🏽", ["👍", "👍🏽"]),
        (FAMILY, ["👨", "👩", "👧", FAMILY]),
        ("🇩🇪", ["🇩🇪"]),
        ("café", []),
    ],
)
def test_list_ngrams(word, expected):
    assert list_ngrams(word) == expected


def test_language_adds_snowball_stemming_and_turkic_case():
    assert compute_stems("taloissa") != compute_stems("talo")
    finnish = TextAnalyzer(language="fi-FI")
    assert compute_stems("taloissa", finnish) == compute_stems("talo", finnish)
    assert TextAnalyzer(language="tr").split_words("KIR KİR") == ["k\u0131r", "kir"]
    assert compute_stems("vitabu", TextAnalyzer(language="sw")) == ["vitabu"]


def test_language_code_is_normalized_or_refused():
    assert [normalize_language(code) for code in ("DE", "de-AT", "de_DE")] == ["de"] * 3
    with pytest.raises(TagjaxError, match=r"ISO 639 code.*'German'"):
        TextAnalyzer(language="German")


def test_analyzer_without_subwords_truncates_and_folds_only_case():
    analyzer = TextAnalyzer(subwords=False)
    expected = ["intern", "égg", "rech", "nung", "rtx4090ti", "北", "京", "北京"]
    assert compute_stems("Internships Éggs Rech\xadnung 🍕 RTX4090Ti 北京", analyzer) == expected
