"""The HTTP API and the dashboard. It is a producer like any other, and holds no model."""
