"""A model as the protocol sees it: named tensors, their encodings and the torch module."""
