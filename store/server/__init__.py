"""How to reach Redis, and the embedded server."""
