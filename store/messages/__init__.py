"""A message, from the input stream to its verdict and its record."""
