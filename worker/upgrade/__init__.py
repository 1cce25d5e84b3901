"""Convert the data that earlier releases left in Redis, before a worker takes any message.

There is a module for each earlier release, and each conversion runs once. Old log entries are never
rewritten: `store/learning/migrations.py` converts them as they are read.
"""
