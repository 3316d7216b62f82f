"""Ways to train locally. Each is a function of a `LocalRound` and the training that it wraps."""
