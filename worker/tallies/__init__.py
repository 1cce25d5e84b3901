"""Add decided messages up by variant, campaign and customer, and write that in bulk."""
