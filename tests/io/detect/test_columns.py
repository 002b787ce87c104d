"""Column roles, and the rows that make one item."""

import numpy as np
import pandas as pd
import pytest

import tagjax
from tagjax import TagjaxError
from tagjax.data.read_options import InputSchema
from tests.support import list_items

SCHEMA = InputSchema(
    {"id": ["id"], "tags": ["tags"], "title": ["title"]}, [","], frozenset({"bread", "rye", "7"})
)


@pytest.mark.parametrize(
    "header", ["userId,movieId,tag", "user,artist,tag", "tagger_id,item_id,tags"]
)
def test_pair_table_is_grouped_by_item(write, header):
    rows = [
        "u1,m1,dark comedy",
        "u2,m2,funny",
        "u1,m1,funny",
        "u1,m2,sci fi",
        "u2,m1,funny",
        'u2,m2,"long, slow"',
        "u2,m1,sad",
    ]
    data = tagjax.read(write("a.csv", "\n".join([header, *rows])))
    assert list_items(data) == [
        ("m1", ["dark comedy", "funny", "sad"]),
        ("m2", ["funny", "long, slow", "sci fi"]),
    ]


def test_rows_that_share_an_id_are_one_item(write, caplog):
    text = "Handle,Title,Tags\nx,,\nx,Mug,a|b\ny,Cap,c\nx,Mug,\n"
    text += ",P,d\n,Q,e\n#N/A,R,f\n#N/A,S,g\ny,Hat,c\n"
    data = tagjax.read(write("a.csv", text))
    assert list(data.titles) == ["Mug", "Cap", "P", "Q", "R", "S"] and data.get_tags(0) == [
        "a",
        "b",
    ]
    assert "title differs between the rows of 1 repeated id" in caplog.text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("item_id,tag\nitem-1,tag 1\nitem-2,tag 2\n", {}),
        (",item_id,tag\n0,item-1,tag 1\n1,item-2,tag 2\n", {}),
        ("item_id,product tags\nitem,tags\nkey,text\n", {}),
        ("foo,bar\nitem1,tag1\nitem2,tag2\n", {"tags_column": 2}),
    ],
)
def test_header_words_in_data_rows_are_data(write, text, options):
    assert len(tagjax.read(write("a.csv", text), **options)) == 2


def test_owner_id_does_not_merge_rows(write):
    text = "shop_id,owner_id,name,tags\n1,1,Mug,a\n1,1,Cap,b\n1,1,Hat,c\n"
    assert len(tagjax.read(write("a.csv", text))) == 3


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        (
            "Handle,Title,Body (HTML),Vendor,Product Category,Tags,Option1 Name,Variant SKU,"
            "SEO Title,Google Product Category",
            "h,t,b,v,c,x|y,o,s,e,g",
            {
                "id": ["Handle"],
                "tags": ["Tags"],
                "title": ["Title"],
                "text": ["Body (HTML)"],
                "label": ["Product Category"],
            },
        ),
        (
            "Key,Title,Publication Title,Abstract Note,Manual Tags,Automatic Tags",
            "k,t,p,a,x;y,",
            {"id": ["Key"], "tags": ["Manual Tags"], "title": ["Title"], "text": ["Abstract Note"]},
        ),
        ("OwnerUserId,tag_count,has_tags,KEYWORDS", "4,2,true,x|y", {"tags": ["KEYWORDS"]}),
        ("text,label", "t,x", {"tags": ["label"], "text": ["text"]}),
        ("name,tag1,tag2", "n,x,y", {"tags": ["tag1", "tag2"], "title": ["name"]}),
    ],
)
def test_columns_are_found(write, header, row, expected):
    assert tagjax.read(write("a.csv", f"{header}\n{row}\n")).readings[0].columns == expected


def test_ambiguous_columns_are_refused_until_named(write):
    path = write("a.csv", "Author Keywords,Index Keywords,x\na;b,c;d,words\n")
    with pytest.raises(TagjaxError, match=r"could be the tags.*3 'x'.*--tags-column"):
        tagjax.read(path)
    data = tagjax.read(path, tags_column=["author keywords", 2], text_column="3")
    assert (data.get_tags(0), data.texts[0]) == (["a", "b", "c", "d"], "words")
    with pytest.raises(TagjaxError, match="there is no column 'y'"):
        tagjax.read(path, tags_column="y")
    with pytest.raises(TagjaxError, match=r"only numbers.*--tags-column"):
        tagjax.read(write("b.tsv", "userID\tartistID\ttagID\n2\t52\t13\n"))


def test_queries_use_training_columns(write):
    text = "ref,blurb,marks\n1,red,new york;sun\n2,blue,a b;sun\n"
    data = tagjax.read(
        write("a.csv", text), id_column="ref", tags_column="marks", text_column="blurb"
    )
    input_schema = tagjax.train(data, "knn").input_schema
    queries = tagjax.read(
        write("q.csv", "blurb,marks,ref\nred,new york,q7\n"), input_schema=input_schema
    )
    assert (list_items(queries), queries.texts[0]) == ([("q7", ["new york"])], "red")
    assert (
        tagjax.read(write("r.csv", "blurb\nred, and blue\n"), input_schema=input_schema).texts[0]
        == "red, and blue"
    )


def test_disabled_role_stays_disabled_for_queries(write):
    path = write("a.csv", "id,tags\n1,a|b\n1,b|c\n")
    tagger = tagjax.train(tagjax.read(path, id_column="none"), "popularity")
    assert [result.tags for result in tagger.suggest_all(path)] == [["c"], ["a"]]


@pytest.mark.parametrize(
    "header",
    [
        "Artikelname;Produktbeschreibung;Stichwörter",
        "TITRE;RESUME;MOTS CLEFS",
        "Nom;Description;Étiquettes",
        "Nombre;Resumen;Palabras clave",
        "Título;Descrição;Palavras-chave",
        "Titolo;Descrizione;Parole chiave",
        "Titel;Omschrijving;Trefwoorden",
        "Tytuł;Opis;Słowa kluczowe",
        "Otsikko;Kuvaus;Asiasanat",
        "Название;Описание;Ключевые слова",
        "dc.title[en];dc.description.abstract;dc.subject[en]",
    ],
)
def test_headers_in_other_languages_are_found(write, header):
    data = tagjax.read(write("a.csv", f"{header}\nLoaf;It is dense;bread|rye\n"))
    assert (data.titles[0], data.texts[0], data.get_tags(0)) == (
        "Loaf",
        "It is dense",
        ["bread", "rye"],
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Key,Item Type,Title,Manual Tags,Automatic Tags\n"
            'K,book,T,"Moss, wall; #a",Auto\nL,book,U,sea life,Auto',
            [("K", ["#a", "Moss, wall"]), ("L", ["sea life"])],
        ),
        (
            "Handle,Title,Vendor,Tags,Variant SKU\nm,Mug,V,gift idea,1\nm,,,,2\nc,Cap,V,red wool,3",
            [("m", ["gift idea"]), ("c", ["red wool"])],
        ),
        (
            "ID,Type,SKU,Name,Tags,Parent\n1,variable,a,Cap,red wool,\n2,variation,b,Cap - S,,a",
            [("1", ["red wool"])],
        ),
        (
            "Title,Author Keywords,Index Keywords,EID\nT,a b; c,d; e,2-s2.0-1",
            [("2-s2.0-1", ["a b", "c"])],
        ),
        (
            "Article Title,Author Keywords,Keywords Plus,UT (Unique WOS ID)\nT,a b,C,WOS:1",
            [("WOS:1", ["a b"])],
        ),
        (
            "Book Id,Title,Bookshelves,Bookshelves with positions,Exclusive Shelf\n"
            '5,T,"a, b",a (#1),read',
            [("5", ["a", "b"])],
        ),
        (
            "document_id,text,subject_uris\nd,T,http://x/1 <http://x/2>",
            [("d", ["http://x/1", "http://x/2"])],
        ),
        (
            "name,Labels,Labels\nA,needs review,\nB,to do,in work",
            [("1", ["needs review"]), ("2", ["in work", "to do"])],
        ),
        (
            'item,tag\nb1,"Cooking, Italian"\nb1,Pasta\nb2,"Cooking, Thai"\nb2,Rice',
            [("b1", ["Cooking, Italian", "Pasta"]), ("b2", ["Cooking, Thai", "Rice"])],
        ),
        ('id,tags\n1,a\n\ufeff"id",tags\n2,b', [("1", ["a"]), ("2", ["b"])]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_exports_give_expected_items(write, text, expected):
    assert list_items(tagjax.read(write("a.csv", text))) == expected


@pytest.mark.parametrize(("true", "false"), [("1", "0"), ("1.0", ""), ("TRUE", "FALSE"), ("x", "")])
def test_one_hot_columns_are_tags(write, true, false):
    rows = ["id,title,views,question,unused,bug", "a,T,70,+,,+", "b,U,5,-,,+", "c,V,9,-,,-"]
    text = "\n".join([*rows, rows[0]]).replace("+", true).replace("-", false)
    data = tagjax.read(write("a.csv", text))
    assert list_items(data) == [("a", ["bug", "question"]), ("b", ["bug"]), ("c", [])]


def test_one_hot_columns_of_dataframe_and_queries():
    frame = pd.DataFrame({"text": ["a", "b"], "rye": [True, False], "bread": [True, True]})
    assert list_items(tagjax.read(frame))[0] == ("1", ["bread", "rye"])
    assert list_items(tagjax.read(frame, input_schema=SCHEMA))[1] == ("2", ["bread"])


def test_one_hot_column_may_be_called_tags(write):
    data = tagjax.read(write("a.csv", "text,tags,votes\nA,1,0\nB,1,1\n"))
    assert list_items(data) == [("1", ["tags"]), ("2", ["tags", "votes"])]


def test_invalid_one_hot_cell_is_refused(write):
    text = "title,a,b,c\n" + "T,1,0,1\n" * 5 + "U,l,0,0\n"
    with pytest.raises(TagjaxError, match="line 7: the one-hot column 'a' holds 'l'"):
        tagjax.read(write("a.csv", text))


def test_a_few_flags_are_not_tags(write):
    text = "title,price,vendor,colour,published,taxable\nMug,3,V,red,1,0\nCap,4,W,blue,1,1\n"
    with pytest.raises(TagjaxError, match="no column looks like tags"):
        tagjax.read(write("a.csv", text))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("items", "tags"),
    [
        ("Id,Title\n1,A\n2,B\n3,C\n", "Id,Tag\n3,x y\n1,z\n3,z\n9,z\n"),
        ("id,title\n1,A\n2,B\n3,C\n", 'post_id,tags\n3,"x y, z"\n1,z\n9,z\n'),
        (
            "movieId,title,genres\n1,A,G\n2,B,G|H\n3,C,H\n",
            "userId,movieId,tag\n1,3,x y\n1,1,z\n2,3,z\n2,9,z\n",
        ),
    ],
)
def test_item_table_is_joined_to_tag_table(write, items, tags, reverse):
    paths = [write("items.csv", items), write("tags.csv", tags)]
    data = tagjax.read(paths[::-1] if reverse else paths)
    assert list_items(data) == [("1", ["z"]), ("2", []), ("3", ["x y", "z"]), ("9", ["z"])]
    assert list(data.titles) == ["A", "B", "C", ""]


def test_join_without_shared_ids_is_refused(write):
    with pytest.raises(TagjaxError, match="--id-column"):
        tagjax.read(write("a.csv", "id,title\n1,A\n"), write("b.csv", "id,tag\n2,x\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,title,marks\n1,Loaf,"bread, rye"\n', "no column 'tags'.*'marks'.*--tags-column none"),
        ("id,title,topic\n1,Loaf,bread\n", "no column 'tags'.*'topic'"),
        ("id,blurb,tags\n1,A dense loaf,rye\n", "no column 'title'.*'blurb'.*--title-column"),
    ],
)
def test_renamed_training_column_is_refused(write, text, message):
    with pytest.raises(TagjaxError, match=message):
        tagjax.read(write("a.csv", text), input_schema=SCHEMA)


@pytest.mark.parametrize(
    ("text", "options", "tag_headers"),
    [
        ("id,title,topic,stock\n1,Loaf,Week one,7\n", {}, None),
        ("id,name,Product Tags\n1,Loaf,new\n", {}, ["Product Tags"]),
        ("id,title,marks\n1,Loaf,rye\n", {"tags_column": "marks"}, ["marks"]),
        ("id,title,marks\n1,Loaf,rye\n", {"tags_column": "none"}, []),
    ],
)
def test_missing_training_column_is_accepted_if_unambiguous(write, text, options, tag_headers):
    data = tagjax.read(write("a.csv", text), input_schema=SCHEMA, **options)
    assert (data.readings[0].columns.get("tags"), data.titles[0]) == (tag_headers, "Loaf")


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_nan_embeddings_affect_only_their_items(tmp_path, caplog, suffix):
    vectors = [[np.nan, np.nan], [1.0, 2.0], [3.0, np.nan], [5.0, 6.0]]
    frame, path = pd.DataFrame({"tags": "a", "embedding": vectors}), tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        (frame.to_csv if suffix == "csv" else frame.to_parquet)(path)
    expected = [[np.nan, np.nan], [1, 2], [np.nan, np.nan], [5, 6]]
    for source in (path, frame):
        np.testing.assert_array_equal(tagjax.read(source).features, expected)
    assert "'embedding' has NaN in 2 rows" in caplog.text


def test_suggest_command_stops_at_renamed_tag_column(cli, write, tmp_path):
    text, model = 'id,tags\n1,"bread, rye"\n2,bread\n', tmp_path / "a.tagjax"
    tagjax.train(tagjax.read(write("a.csv", text)), "popularity").save(model)
    queries = write("q.csv", text.replace("tags", "marks"))
    assert "'marks' could be" in cli("suggest", model, "--input", queries, status=2).stderr
    assert "rye" in cli("suggest", model, "--input", queries, "--tags-column", "marks").stdout
