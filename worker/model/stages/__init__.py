"""The formulas of the model's three stages, as functions that numba compiles into one loop."""
