"""What running processes share: who is live, their settings, probes and sign-ins."""
