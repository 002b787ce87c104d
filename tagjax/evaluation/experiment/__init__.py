"""`tagjax run`: a grid of data sets, models, settings and seeds, stored one cell at a time."""
