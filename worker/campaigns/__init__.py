"""Recognise near-copies of a text, and combine their labels and reports. No I/O."""
