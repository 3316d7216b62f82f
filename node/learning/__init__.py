"""Tasks, training, scoring, the update codec and aggregation.

`model.schema`, `model.codec` and `aggregation` need no torch, so that auditing and exporting do
not load it.
"""
