"""Messages as networks carry them: bytes in some alphabet, perhaps in several parts."""
