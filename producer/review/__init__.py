"""Pick the questions to ask in review, and send the answers as labels."""
