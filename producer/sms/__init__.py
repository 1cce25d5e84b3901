"""Decode raw SMS payloads, join the parts of multipart messages, and get their verdicts."""
