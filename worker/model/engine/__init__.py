"""Compile the model's arithmetic with numba, and run batches of scoring and learning on it."""
