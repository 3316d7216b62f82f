"""A member's node as a running program: start-up, checks, logs and shutdown."""
