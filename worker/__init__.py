"""The daemon: it scores messages, learns from labels and keeps the rolling metrics."""
