"""Table to arrays: what the models read, and how it is cut into batches."""
