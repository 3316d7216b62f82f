"""From a round's accepted updates to the next model, the same bits on any machine."""
