"""Near-copies: how they are recognised, and what their labels and reports add up to. No I/O."""
