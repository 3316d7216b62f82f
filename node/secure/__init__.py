"""Secure aggregation. docs/secure-aggregation.md explains the protocol."""
