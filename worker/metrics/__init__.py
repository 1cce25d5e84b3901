"""The rolling figures and drift, from graded verdicts. No I/O."""
