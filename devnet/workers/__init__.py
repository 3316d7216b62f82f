"""The processes that host the devnet's peers, on this machine or on a Ray cluster."""
