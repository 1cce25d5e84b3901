"""Count messages by variant, campaign and customer, and write the counts to Redis in bulk."""
