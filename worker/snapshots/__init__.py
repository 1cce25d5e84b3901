"""Stored models: their format, when they are written, and which one a worker starts from."""
