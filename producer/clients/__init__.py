"""This package has the Python clients, and the background thread that waits for their verdicts."""
