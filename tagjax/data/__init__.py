"""Items, the files that they come from, and their encoding as arrays. No JAX here."""
