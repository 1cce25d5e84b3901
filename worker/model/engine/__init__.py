"""Compile the stages, and run batches of operations through them."""
