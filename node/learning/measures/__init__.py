"""What each update is worth. Each measure is a function of a `Match`."""
