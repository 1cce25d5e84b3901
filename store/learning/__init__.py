"""The log of lessons, the snapshots that it continues, and the labels to look at."""
