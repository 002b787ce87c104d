"""The output guard."""

import os
import stat
import subprocess
import sys

import pytest

from tagjax import TagjaxError
from tagjax.io import files
from tagjax.io.files import atomic_write, check_distinct_outputs, check_output_path
from tests.stored.make_format1 import DIRECTORY

CONTENTS = {
    files.DATA: b"id,tags\n1,a\n",
    files.MODEL: (DIRECTORY / "popularity.model").read_bytes(),
    files.PLOT: b'<?xml version="1.0"?>\n<!DOCTYPE svg>\n<svg/>',
    files.SUGGESTIONS: b'{"id": "1", "label": null, "basis": ["tags"], "suggestions": []}\n',
}
NAMES = {files.DATA: "a.csv", files.MODEL: "a", files.PLOT: "a.svg", files.SUGGESTIONS: "a.csv"}


def write_output(path, *arguments):
    with atomic_write(path, *arguments) as file:
        file.write(b"new")


def run_writer(output, inputs, **streams):
    code = "import sys; from tagjax.io.files import atomic_write\n"
    code += "with atomic_write(sys.argv[1], sys.argv[2:]) as file: file.write(b'new')"
    command = [sys.executable, "-c", code, output, *inputs]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **streams)


@pytest.mark.parametrize("existing_kind", CONTENTS, ids=lambda kind: kind.name)
@pytest.mark.parametrize("kind", CONTENTS, ids=lambda kind: kind.name)
def test_output_replaces_only_a_file_of_its_own_kind(write, kind, existing_kind):
    path = write(NAMES[kind], CONTENTS[existing_kind])
    if kind == existing_kind:
        write_output(path, (), kind)
    else:
        with pytest.raises(TagjaxError, match=f"is not {kind.name}"):
            write_output(path, (), kind)
    assert path.read_bytes() == (b"new" if kind == existing_kind else CONTENTS[existing_kind])


def test_data_does_not_replace_a_change_list(write):
    with pytest.raises(TagjaxError, match="is not a data file"):
        write_output(write("a.csv", "id;title;action;tag;to;score;reason;accept\n"))


def test_empty_file_is_replaced_by_any_kind(write):
    path = write("m", b"")
    write_output(path, (), files.MODEL)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(
    ("name", "kind"),
    [("m.csv", files.MODEL), ("a.tagjax", files.DATA), ("a.jpg", files.PLOT), ("-", files.PLOT)],
)
def test_name_of_another_format_is_refused(name, kind):
    with pytest.raises(TagjaxError, match=f"Cannot write {kind.name}"):
        check_output_path(name, (), kind)


@pytest.mark.parametrize("input_name", ["./x.csv", "~/x.csv", "symbolic.csv", "hard.csv", "."])
def test_input_is_recognized_under_any_name(write, tmp_path, monkeypatch, input_name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    path = write("x.csv", CONTENTS[files.DATA])
    os.symlink(path, "symbolic.csv")
    os.link(path, "hard.csv")
    with pytest.raises(TagjaxError, match="an input"):
        write_output("x.csv", [input_name])
    assert path.read_bytes() == CONTENTS[files.DATA]


def test_redirected_streams_are_compared_with_inputs(write):
    path = write("x.csv", CONTENTS[files.DATA])
    with path.open("rb") as stdin:
        assert "also an input" in run_writer(path, ["-"], stdin=stdin).stderr
    with path.open("ab") as stdout:
        assert "also an input" in run_writer("-", [path], stdout=stdout).stderr
    assert path.read_bytes() == CONTENTS[files.DATA]


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_standard_output_is_appended_to(write, output):
    log = write("log", "old ")
    with log.open("ab") as stdout:
        assert run_writer(output, [], stdout=stdout).returncode == 0
    assert log.read_text() == "old new"


def test_other_descriptors_are_refused(write):
    with write("log", "old").open("ab") as log, pytest.raises(TagjaxError, match="regular file"):
        check_output_path(f"/dev/fd/{log.fileno()}")


def test_two_outputs_must_differ(tmp_path):
    check_distinct_outputs(tmp_path / "a", None, tmp_path / "b", "-", None)
    for paths in ((tmp_path / "a", tmp_path / "b" / ".." / "a"), ("-", "/dev/stdout")):
        with pytest.raises(TagjaxError, match="Two outputs"):
            check_distinct_outputs(*paths)


def test_read_only_file_is_not_replaced(write):
    path = write("x.csv", "old")
    path.chmod(0o444)
    with pytest.raises(TagjaxError, match="read-only"):
        write_output(path)


@pytest.mark.parametrize(
    ("input_mode", "existing_mode", "expected"),
    [(0o600, None, 0o600), (0o400, 0o666, 0o600), (0o640, 0o644, 0o640), (0o644, 0o600, 0o600)],
)
def test_output_is_no_more_readable_than_its_input(write, input_mode, existing_mode, expected):
    source = write("in.csv", "secret")
    source.chmod(input_mode)
    output = source.with_name("out.csv")
    if existing_mode:
        write(output.name, "old").chmod(existing_mode)
    with atomic_write(output, [source]) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == expected
    assert stat.S_IMODE(output.stat().st_mode) == expected


def test_failed_write_leaves_the_existing_file(write):
    path = write("x.csv", "old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as file:
        file.write(b"half")
        raise OSError("disk full")
    assert path.read_text() == "old" and os.listdir(path.parent) == [path.name]
