"""Serve the HTTP API and the console.

The server holds no model. Like any other client, it gets its verdicts from workers through Redis.
"""
