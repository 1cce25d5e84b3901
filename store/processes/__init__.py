"""Share state between running processes through Redis.

That state is the list of live workers, their settings, probes, and the console's sessions.
"""
