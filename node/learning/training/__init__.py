"""Local training: the loss, the loop, local methods and differential privacy."""
