"""What each update contributes, as validators score it."""
