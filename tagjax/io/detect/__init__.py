"""Detection of column roles, item rows and tag separators in a table."""
