"""Gradient-boosted trees, grown from histograms that members add up."""
