"""Sweeps: a devnet for each combination in a grid, and the tables that compare them."""
