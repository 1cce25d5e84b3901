"""Compute and read the filter's statistics: verdict counts, metrics and confidence intervals."""
