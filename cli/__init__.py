"""This package implements the `smsfilter` command-line program."""
