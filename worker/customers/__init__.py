"""Count what each customer sends."""
