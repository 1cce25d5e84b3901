"""Variants: the parts of a campaign that have one source and the same targets."""
