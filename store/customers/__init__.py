"""What each customer sends, what is usual for it, and the notices when the two differ."""
