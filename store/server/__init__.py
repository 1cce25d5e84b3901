"""Connect to Redis, and run the embedded server, a private Redis used when no URL is set."""
