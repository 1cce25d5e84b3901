"""Helper modules for `rule_file.py`, which reads a user's files of rules and block lists."""
