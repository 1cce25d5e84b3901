"""Add entries to the input stream, and learn what became of them."""
