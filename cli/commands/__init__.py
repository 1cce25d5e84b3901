"""Each module here defines one command, and is imported only when that command runs."""
