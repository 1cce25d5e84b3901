"""Bring what earlier releases left in Redis up to date, once, before a worker takes any message.

There is a module for each release. Their entries in the log are never rewritten, so
`store/learning/migrations.py` converts those as they are read.
"""
