"""Bring what earlier releases left in Redis up to date, once, before a worker takes any message.

There is a module for each earlier release. Log entries from those releases are never rewritten, so
`store/learning/migrations.py` converts them as they are read.
"""
