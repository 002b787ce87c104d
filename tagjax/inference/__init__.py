"""The scoring path: batches, top-k selection and validation metrics."""
