"""A transparent SMPP 3.4 proxy that keeps spam from passing."""
