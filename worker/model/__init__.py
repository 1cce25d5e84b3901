"""From a text to a score, with no I/O. `docs/model.md` has the formulas."""
