"""Proves, from the chain and the stored blobs alone, where a model and each payout came from."""
