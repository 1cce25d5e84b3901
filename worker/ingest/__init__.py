"""Process the input stream: read a batch, plan its effects, score it, and commit the results."""
