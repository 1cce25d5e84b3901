"""The policy and the rules: what their values may be, and how Redis keeps them."""
