"""LoRA on a pretrained text encoder. Only the adapters and the head travel.

    pip install transformers peft
    python examples/lora/make_data.py reviews.jsonl
    fedledger devnet --task examples/lora --data reviews.jsonl --peers 4

The data has one JSON object a line, with `text` and `label` (0 or 1).
"""

import json
from functools import cache

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE = "sentence-transformers/all-MiniLM-L6-v2"


def build_model():
    model = AutoModelForSequenceClassification.from_pretrained(BASE, num_labels=2)
    lora = LoraConfig(task_type="SEQ_CLS", r=4, lora_alpha=16, target_modules=["query", "value"])
    return get_peft_model(model, lora)


def load_data(path):
    return [json.loads(line) for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def collate(samples):
    texts = [sample["text"] for sample in samples]
    batch = tokenizer()(texts, padding=True, truncation=True, max_length=128, return_tensors="pt")
    return {**batch, "labels": torch.tensor([sample["label"] for sample in samples])}


@cache
def tokenizer():
    return AutoTokenizer.from_pretrained(BASE)
