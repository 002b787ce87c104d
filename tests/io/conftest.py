import pytest

from tagjax.tagging.changes import Change, apply_changes


@pytest.fixture
def edit(write, tmp_path):
    """Apply changes, given as tuples of `Change` fields, to a file's content; return the copy's."""

    def edit(name, content, changes, **options):
        output = tmp_path / f"new-{name}"
        apply_changes(
            [Change(*change) for change in changes], write(name, content), output, **options
        )
        return output.read_bytes()

    return edit
