"""Store variants. A variant is a campaign's messages from one source with the same targets."""
