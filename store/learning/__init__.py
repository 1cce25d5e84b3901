"""The log of lessons, the snapshots of the model, and the labels that need review."""
