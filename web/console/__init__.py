"""Serve the web console: server-rendered pages, which a small script refreshes in the browser."""
