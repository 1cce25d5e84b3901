"""The formulas of the model, as subroutines of the kernel."""
