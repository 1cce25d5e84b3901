"""How messages are kept in Redis: input entries, verdicts, records and dead letters."""
