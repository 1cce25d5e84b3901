"""Entries in, commits out: read a batch, plan what it means, score it and write it."""
