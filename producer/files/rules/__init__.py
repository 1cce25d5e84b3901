"""The parts of `rule_file.py`, which reads a user's rules and block lists."""
