"""Evaluate and compare models on files of labelled messages, without Redis."""
