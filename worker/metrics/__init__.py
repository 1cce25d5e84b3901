"""Compare verdicts with labels, to compute rolling precision, recall and AUC and to detect drift.

This package does no I/O.
"""
