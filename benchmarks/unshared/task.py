"""The digits task without its shared set."""

from node.learning.tasks.digits.task import build_model, load_data, load_test

__all__ = ["build_model", "load_data", "load_test"]
