"""Content addressing, block stores and the gossip overlay. Knows no torch and no chain."""
