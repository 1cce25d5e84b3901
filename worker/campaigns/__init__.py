"""Group near-copies of a text into campaigns, and combine their labels and reports.

This package does no I/O.
"""
