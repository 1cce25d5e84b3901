"""What producers and workers agree on: keys, entries, scripts, and how to reach Redis."""
