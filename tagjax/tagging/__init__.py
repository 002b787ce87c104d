"""The string-level API: `Tagger`, its results, and applying tags to a file."""
