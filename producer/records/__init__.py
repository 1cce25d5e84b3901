"""Let an operator work with the records of past messages.

The modules search, explain, export and erase records, preview a policy change, and make reports.
"""
