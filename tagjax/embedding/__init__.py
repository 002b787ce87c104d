"""A pretrained text model as a pure function, and the cache of its results."""
