"""From a score to a verdict. No I/O."""
