"""Changing the tags in a copy of a file: item edits, then cell edits, then verification."""
