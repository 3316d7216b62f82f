"""What a federation's owner chooses: the settings, and the methods that they can name."""
