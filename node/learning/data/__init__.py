"""A member's samples, and the batches made of them."""
