"""This package implements `smsfilter demo`.

The messages in `sample.tsv` were written and labelled by a language model. The names and numbers in
them are made up.
"""
