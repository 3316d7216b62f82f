"""Metrics' names as people read them."""

_SPELLINGS = {"r2": "R²", "auc": "AUC", "iou": "IoU", "f1": "F1", "dice": "Dice"}


def metric_name(key: str | None) -> str:
    return " ".join(_SPELLINGS.get(word, word) for word in (key or "metric").split("_"))
