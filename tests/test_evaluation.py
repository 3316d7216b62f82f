"""Each default metric under its own name, against scikit-learn's."""

import math
from types import SimpleNamespace

import pytest
import torch
from sklearn import metrics as reference
from torch.nn.functional import cross_entropy

from node.learning.evaluation.metrics import metrics_for
from node.learning.training.predictions import interpret


def measured(output, target, binary=False):
    prediction = interpret(output, target, binary)
    chosen = metrics_for(prediction)
    found = chosen.compute(*chosen.keep(prediction.logits, prediction.target))
    return {name: float(value) for name, value in found.items()}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("outputs", [1, 2])
def test_two_classes_show_what_accuracy_hides(outputs):
    target = (torch.rand(400) < 0.05).long()
    scores = (target + torch.randn(400) - 2).round(decimals=1)
    logits = torch.stack([torch.zeros(400), scores], 1)[:, -outputs:]
    assert measured(logits, target) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(target, scores > 0),
            "auc": reference.roc_auc_score(target, scores),
            "sensitivity": reference.recall_score(target, scores > 0),
            "specificity": reference.recall_score(target, scores > 0, pos_label=0),
        }
    )


def test_floats_are_findings_only_if_all_are_0_or_1():
    logits, target = torch.randn(200, 4), (torch.rand(200, 4) < 0.3).float()
    assert measured(logits, target, binary=True) == pytest.approx(
        {
            "label_accuracy": 1 - reference.hamming_loss(target, logits > 0),
            "macro_f1": reference.f1_score(target, logits > 0, average="macro"),
            "macro_auc": reference.roc_auc_score(target, logits),
        }
    )
    r2 = reference.r2_score(target.flatten(), logits.flatten())
    assert measured(logits, target) == pytest.approx({"r2": r2})


def test_segmentation_counts_pixels():
    logits, target = torch.randn(5, 3, 8, 8), torch.randint(3, (5, 8, 8))
    pixels = target.flatten(), logits.argmax(1).flatten()
    assert measured(logits, target) == pytest.approx(
        {
            "mean_iou": reference.jaccard_score(*pixels, average="macro"),
            "mean_dice": reference.f1_score(*pixels, average="macro"),
            "pixel_accuracy": reference.accuracy_score(*pixels),
        }
    )
    mask = target == 1
    iou = reference.jaccard_score(mask.flatten(), logits[:, :1].flatten() > 0)
    assert measured(logits[:, :1], mask[:, None].float(), True)["iou"] == pytest.approx(iou)


def test_a_causal_language_model_is_measured_on_the_next_token():
    logits, target = torch.randn(4, 9, 30), torch.randint(30, (4, 9))
    target[:, 7:] = -100
    loss = cross_entropy(logits[:, :-1].transpose(1, 2), target[:, 1:])
    right = logits[:, :6].argmax(2) == target[:, 1:7]
    assert measured(SimpleNamespace(logits=logits, loss=loss), target) == pytest.approx(
        {"token_accuracy": float(right.float().mean()), "perplexity": math.exp(loss)}, rel=1e-5
    )
