"""One thin module a command. Each is imported only when it runs."""
