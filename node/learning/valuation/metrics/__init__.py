"""What each update is worth. Each contribution metric is a function of a `Game`."""
