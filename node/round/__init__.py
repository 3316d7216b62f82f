"""What a member does in a round, from the chain's phase to the next transaction."""
