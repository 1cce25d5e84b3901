"""Turn a message's score into a verdict, by the policy and the rules. This package does no I/O."""
