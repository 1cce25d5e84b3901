"""Add entries to the input stream, and find out how the workers handled each entry."""
