"""Turn a message's score into a verdict. No I/O."""
