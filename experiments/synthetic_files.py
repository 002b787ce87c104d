"""Synthetic items with long-tailed tags, written in each format that tagjax reads.

Each writer takes a path and the items, and returns the ids under which tagjax reads them.
"""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd

TAG_COUNT, WORD_COUNT, ARFF_TAG_COUNT = 50_000, 20_000, 50


class Items(NamedTuple):
    ids: list[str]
    titles: list[str]
    tags: list[list[str]]


def make_items(count):
    """Each item has a title of six words, and one to nine tags."""
    rng = np.random.default_rng(0)
    names = np.array([f"tag-{number}" for number in range(TAG_COUNT)], object)
    words = np.array([f"word{number}" for number in range(WORD_COUNT)], object)
    titles = list(map(" ".join, words[rng.integers(0, WORD_COUNT, (count, 6))].tolist()))
    drawn = names[(TAG_COUNT ** rng.random((count, 9))).astype(int) - 1].tolist()
    tags = [row[:size] for row, size in zip(drawn, rng.integers(1, 10, count), strict=True)]
    return Items([f"item-{row}" for row in range(count)], titles, tags)


def make_frame_writer(method, has_lists=False, **options):
    def write_file(path, items):
        tags = items.tags if has_lists else list(map(", ".join, items.tags))
        method(
            pd.DataFrame({"id": items.ids, "title": items.titles, "tags": tags}), path, **options
        )
        return items.ids

    return write_file


def make_text_writer(record, tag="{}", join_string="", start="", end="", has_ids=False):
    def write_file(path, items):
        records = (
            record.format(id=item_id, title=title, tags=join_string.join(map(tag.format, tags)))
            for item_id, title, tags in zip(*items, strict=True)
        )
        path.write_text(start + "".join(records) + end)
        return items.ids if has_ids else range(1, len(items.ids) + 1)

    return write_file


def write_notes(path, items):
    path.mkdir()
    for item_id, title, tags in zip(*items, strict=True):
        (path / f"{item_id}.md").write_text(f"---\ntags: {json.dumps(tags)}\n---\n{title}\n")
    return [f"{item_id}.md" for item_id in items.ids]


def write_annif_directory(path, items):
    path.mkdir()
    for item_id, title, tags in zip(*items, strict=True):
        (path / f"{item_id}.txt").write_text(title)
        (path / f"{item_id}.tsv").write_text("".join(f"<urn:{tag}>\n" for tag in tags))
    return items.ids


def list_tag_numbers(items, modulus):
    return [sorted({int(tag[4:]) % modulus for tag in tags}) for tags in items.tags]


def write_arff(path, items):
    lines = [f"@relation 'synthetic: -C {ARFF_TAG_COUNT}'"]
    lines += [f"@attribute tag{number} {{0,1}}" for number in range(ARFF_TAG_COUNT)]
    lines += ["@attribute feature numeric", "@data"]
    for numbers in list_tag_numbers(items, ARFF_TAG_COUNT):
        lines.append(
            "{" + "".join(f"{number} 1," for number in numbers) + f"{ARFF_TAG_COUNT} 0.5}}"
        )
    path.write_text("\n".join(lines))
    return items.ids


def write_extreme_classification(path, items):
    lines = [f"{len(items.ids)} 20 {TAG_COUNT}"]
    for row, numbers in enumerate(list_tag_numbers(items, TAG_COUNT)):
        lines.append(f"{','.join(map(str, numbers))} {row % 10}:0.5 {10 + row % 7}:1")
    path.write_text("\n".join(lines))
    return items.ids


_Frame = pd.DataFrame
_WORDPRESS_START = '<?xml version="1.0"?><rss xmlns:wp="http://wordpress.org/export/1.2/"><channel>'
# By file name: the writer, a row count that reads in about a second, and whether it is editable.
WRITERS = {
    "items.csv": (make_frame_writer(_Frame.to_csv, index=False), 300_000, True),
    "items.jsonl": (
        make_frame_writer(_Frame.to_json, True, orient="records", lines=True),
        10**5,
        True,
    ),
    "items.json": (make_frame_writer(_Frame.to_json, True, orient="records"), 10**5, True),
    "items.xlsx": (make_frame_writer(_Frame.to_excel, index=False), 30_000, True),
    "items.parquet": (make_frame_writer(_Frame.to_parquet, True), 300_000, True),
    "annif.tsv": (make_text_writer("{title}\t{tags}\n", "<urn:{}>", " "), 10**5, True),
    "items.bib": (
        make_text_writer(
            "@book{{{id},\n  title = {{{title}}},\n  keywords = {{{tags}}},\n}}\n",
            join_string=", ",
            has_ids=True,
        ),
        10_000,
        True,
    ),
    "items.ris": (
        make_text_writer("TY  - JOUR\nTI  - {title}\n{tags}ER  - \n\n", "KW  - {}\n"),
        20_000,
        True,
    ),
    "notes": (write_notes, 3_000, True),
    "annif-directory": (write_annif_directory, 3_000, False),
    "web-of-science.txt": (
        make_text_writer(
            "PT J\nTI {title}\nDE {tags}\nUT {id}\nER\n\n",
            join_string="; ",
            start="FN Clarivate Analytics Web of Science\nVR 1.0\n",
            end="EF\n",
            has_ids=True,
        ),
        20_000,
        True,
    ),
    "wordpress.xml": (
        make_text_writer(
            "<item><title>{title}</title><wp:post_type>post</wp:post_type>{tags}</item>\n",
            '<category domain="post_tag">{}</category>',
            start=_WORDPRESS_START,
            end="</channel></rss>",
        ),
        20_000,
        True,
    ),
    "bookmarks.html": (
        make_text_writer(
            '<DT><A HREF="https://example.org/{id}" TAGS="{tags}">{title}</A>\n',
            join_string=",",
            start="<!DOCTYPE NETSCAPE-Bookmark-file-1>\n<DL><p>\n",
            end="</DL><p>\n",
        ),
        20_000,
        True,
    ),
    "fasttext.txt": (make_text_writer("{tags}{title}\n", "__label__{} "), 10**5, True),
    "items.arff": (write_arff, 20_000, False),
    "extreme.txt": (write_extreme_classification, 50_000, False),
}
