"""A streaming SMS spam filter that learns online, on Redis streams."""
