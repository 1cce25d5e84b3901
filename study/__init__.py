"""Offline work on files. Nothing here touches Redis."""
