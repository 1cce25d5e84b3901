"""Validate the policy's values and the rules, and store both in Redis."""
