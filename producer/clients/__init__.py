"""The Python clients, and how they wait for verdicts."""
