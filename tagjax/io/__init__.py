"""Reading and writing users' files and the model file. No module here imports JAX."""
