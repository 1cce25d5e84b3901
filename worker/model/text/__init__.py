"""Clean a message's text for the model: undo disguised spelling, and mark each link."""
