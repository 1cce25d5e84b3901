"""The HTTP API and the console. It is a producer like any other, and holds no model."""
