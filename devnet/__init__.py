"""A whole federation on one machine: the local chain, the launcher, partitions, misbehaviour."""
