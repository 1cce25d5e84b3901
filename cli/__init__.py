"""The `smsfilter` command."""
