"""Write a toy set of synthetic reviews, made from templates, to try the LoRA task with."""

import json
import sys
from itertools import product
from pathlib import Path

THINGS = ["film", "meal", "hotel", "concert", "book", "flight"]
FRAMES = ["The {} was {}.", "I found the {} {}.", "Honestly, that {} seemed {} to me."]
WORDS = [
    ["awful", "dull", "disappointing", "dreadful", "a waste of money", "unpleasant"],
    ["wonderful", "excellent", "delightful", "superb", "worth every penny", "lovely"],
]

if __name__ == "__main__":
    lines = [
        json.dumps({"text": frame.format(thing, word), "label": label}) + "\n"
        for label, words in enumerate(WORDS)
        for frame, thing, word in product(FRAMES, THINGS, words)
    ]
    Path(sys.argv[1]).write_text("".join(lines))
