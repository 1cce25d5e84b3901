"""The spam model, which scores texts and learns with no I/O. `docs/model.md` has the formulas."""
