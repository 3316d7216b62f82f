"""Rules that make one step of a round's updates. A step stays within the clipping radius."""
