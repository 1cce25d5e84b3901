"""The log of lessons, and the state that follows from applying it."""
