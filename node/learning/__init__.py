"""Tasks, training, scoring, the update codec and aggregation.

`schema`, `codec` and `aggregate` need no torch, so that auditing and exporting do not load it.
"""
