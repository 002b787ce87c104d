"""The examples in the docs run, and the links between the pages resolve."""

import re
import shlex
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest

import tagjax
from tagjax.models import Blend

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
DATA_LANGUAGES = ("csv", "tsv", "json", "jsonl")


def find_examples(page):
    blocks = re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S)
    return [block for block in blocks if block[0] in ("python", "sh", *DATA_LANGUAGES)]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture(scope="module")
def shared_blend_fits():
    """Several pages train the default model on the sample, which is then fitted only once."""
    fit, results = Blend.fit, {}

    def fit_once(model, key, data, run=tagjax.Run()):
        if data.includes_unused_tags:  # the batch does not identify the vocabulary
            return fit(model, key, data, run)
        arrays = jax.tree.leaves((jax.random.key_data(key), data.batch()))
        identity = b"".join(np.asarray(array).tobytes() for array in arrays)
        if identity not in results:
            results[identity] = fit(model, key, data, run)
        return results[identity]

    with mock.patch.object(Blend, "fit", fit_once):
        yield


@pytest.mark.usefixtures("shared_blend_fits")
@pytest.mark.parametrize("page", [*filter(find_examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, cli, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for language, code in find_examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            for line in code.splitlines():
                cli(*shlex.split(line, comments=True)[1:])
        else:
            assert len(tagjax.read(write(f"example.{language}", code)).tag_names) >= 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
