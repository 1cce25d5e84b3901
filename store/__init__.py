"""The Redis code that producers and workers share: keys, data formats, scripts and connecting."""
