"""The chain: the web3 client, the contracts, sending, and the ledger built from events."""
