"""The chain: JSON-RPC, the compiled contracts, sending, and the ledger built from events."""
