"""How Redis stores the log of lessons, the model's snapshots and the questions for review."""
