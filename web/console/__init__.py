"""The console: pages that the server renders, and a thin script that keeps them live."""
