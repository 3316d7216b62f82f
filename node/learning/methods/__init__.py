"""Ways to train locally. Each is a function of a `Turn`, and of the training that it wraps."""
