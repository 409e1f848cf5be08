"""The independent verifier, which decides whether a plan is valid and measures it. Start at `verifier`."""
