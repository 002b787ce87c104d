"""Random change lists on random items in every editable format, against a model made of sets."""

import csv
import io
import json
import random

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

import tagjax
from tagjax.tagging.changes import Change, apply_changes

TAGS = [
    "bread",
    "C++",
    "crème brûlée",
    "北京",
    "007",
    "o'clock",
    'a "b" c',
    "R&D",
    "db",
    "db-admin",
]
TAGS += ["x_x0041_y", "a<b", "1.10"]
URIS = [f"http://example.org/p{number}" for number in range(12)]
WORDS = ["bread", "yeast", "db", "db-admin", "crème", "北京", "a/b", "o_x", "rye", "slow"]
TITLES = ["Plain", 'Say "hi", twice', "Two\nlines", "Semi;colon\tand tab", "Zoë"]


def format_delimited(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue().encode()


def format_workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append([cell.replace("_x", "_x005F_x") or None for cell in row])
    book.save(file)
    return file.getvalue()


def format_parquet(rows):
    header, *body = rows
    table = pa.Table.from_pylist([dict(zip(header, row, strict=True)) for row in body])
    parquet.write_table(table, file := io.BytesIO(), row_group_size=5)
    return file.getvalue()


def format_json(rows, indent=2):
    return json.dumps([dict(zip(rows[0], row, strict=True)) for row in rows[1:]], indent=indent)


def format_json_lines(rows):
    records = json.loads(format_json(rows))
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def make_cell_rows(items, join):
    return [["id", "title", "tags"], *([i, title, join(tags)] for i, title, tags in items)]


def make_pair_rows(items):
    rows = [[i, title, tag] for i, title, tags in items for tag in tags or [""]]
    return [["item_id", "title", "tag"], *sorted(rows, key=lambda row: row[2])]


def make_one_hot_rows(items):
    rows = [[i, title, *(str(int(tag in tags)) for tag in WORDS)] for i, title, tags in items]
    return [["id", "title", *WORDS], *rows]


def format_bibtex(items):
    entry = "@book{{{},\n  title = {{T}},\n  keywords = {{{}}}\n}}\n".format
    return "".join(entry(i, ", ".join(tags)) for i, _, tags in items)


def format_ris(items):
    keywords = ("".join(f"KW  - {tag}\n" for tag in tags) for _, _, tags in items)
    return "".join(f"TY  - JOUR\nTI  - T\n{lines}ER  - \n\n" for lines in keywords)


def format_annif(items):
    return "".join(f"Text\t{' '.join(f'<{tag}>' for tag in tags)}\n" for _, _, tags in items)


def format_notes(items):
    return {
        f"{int(i):02}.md": f"---\ntags: {json.dumps(tags, ensure_ascii=False)}\n---\nText\n"
        if int(i) % 2
        else "---\ntags:\n" + "".join(f"  - {tag}\n" for tag in tags) + "---\nText\n"
        for i, _, tags in items
    }


def use_cells(format_rows, join, **options):
    return lambda items: format_rows(make_cell_rows(items, join), **options)


def use_pairs(format_rows):
    return lambda items: format_rows(make_pair_rows(items))


FORMATS = {
    "commas.csv": (TAGS, use_cells(format_delimited, ", ".join)),
    "bars.tsv": (TAGS, use_cells(format_delimited, "|".join, delimiter="\t")),
    "quoted.csv": (TAGS, use_cells(format_delimited, "; ".join, quoting=csv.QUOTE_ALL)),
    "lists.csv": (TAGS, use_cells(format_delimited, repr, lineterminator="\n")),
    "hashtags.csv": (WORDS, use_cells(format_delimited, lambda t: " ".join(map("#".__add__, t)))),
    "pairs.csv": (TAGS, use_pairs(format_delimited)),
    "one-hot.csv": (WORDS, lambda items: format_delimited(make_one_hot_rows(items))),
    "lists.json": (TAGS, use_cells(format_json, list)),
    "pairs.json": (TAGS, use_pairs(format_json)),
    "lists.jsonl": (TAGS, use_cells(format_json_lines, list)),
    "text.jsonl": (TAGS, use_cells(format_json_lines, ";".join)),
    "pairs.jsonl": (TAGS, use_pairs(format_json_lines)),
    "cells.xlsx": (TAGS, use_cells(format_workbook, ", ".join)),
    "pairs.xlsx": (TAGS, use_pairs(format_workbook)),
    "lists.parquet": (TAGS, use_cells(format_parquet, list)),
    "text.parquet": (TAGS, use_cells(format_parquet, "|".join)),
    "pairs.parquet": (TAGS, use_pairs(format_parquet)),
    "annif.tsv": (URIS, format_annif),
    "library.bib": (WORDS, format_bibtex),
    "library.ris": (TAGS, format_ris),
    "notes": (WORDS, format_notes),
}


def read_tag_sets(path):
    data = tagjax.read(path)
    return {data.ids[row]: set(data.get_tags(row)) for row in range(len(data))}


def draw_change(generator, ids, vocabulary):
    action = generator.choice(["add", "add", "remove", "rename"])
    applies_to_all = action != "add" and generator.random() < 0.2
    item_id = "" if applies_to_all else generator.choice(ids)
    new_name = generator.choice(vocabulary) if action == "rename" else ""
    return Change(item_id, generator.choice(vocabulary), action, new_name)


def apply_to_sets(tag_sets, change):
    for tags in [tag_sets[change.id]] if change.id else tag_sets.values():
        if change.action == "add":
            tags.add(change.tag)
        elif change.tag in tags:
            tags.remove(change.tag)
            tags.update(filter(None, [change.to]))


@pytest.mark.parametrize("name", FORMATS)
def test_random_changes_read_back_as_expected(name, tmp_path):
    vocabulary, format_items = FORMATS[name]
    for seed in range(8):
        generator = random.Random(seed)
        items = [
            (str(number), generator.choice(TITLES), generator.sample(vocabulary, number % 5))
            for number in range(1, 16)
        ]
        source, output = (tmp_path / f"{stage}{seed}-{name}" for stage in ("old", "new"))
        content = format_items(items)
        files = (
            {source / n: text for n, text in content.items()}
            if name == "notes"
            else {source: content}
        )
        for path, data in files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data if isinstance(data, bytes) else data.encode())
        expected = read_tag_sets(source)
        assert sorted(map(sorted, expected.values())) == sorted(sorted(t) for *_, t in items)
        changes = [draw_change(generator, list(expected), vocabulary) for _ in range(5 * seed)]
        for change in changes:
            apply_to_sets(expected, change)
        apply_changes(changes, source, output)
        assert read_tag_sets(output) == expected
        if not changes and source.is_file():
            assert output.read_bytes() == source.read_bytes()
