"""Keep a worker's model, metrics and policy up to date with what is stored in Redis."""
