"""Track each customer's traffic, and raise a notice when it differs from the usual traffic."""
