"""Pick the questions of review, and send labels."""
