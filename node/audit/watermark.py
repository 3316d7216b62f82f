"""Whose watermark a model's file has, also after it was changed a little."""

import math
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from node.chain.ledger import Ledger
from node.errors import ConfigError
from node.export.model_file import load_model
from node.identity.keys import Key, signer_of
from node.learning.model.schema import Joined
from node.learning.model.watermark import BITS, NEEDED, Watermark, statement
from node.storage.charter import Charter


class WatermarkReport(BaseModel):
    member: str
    name: str
    proof: str
    """With it, anyone can repeat this check, and also erase the watermark."""
    bits: int = BITS
    matching: int
    chance: float
    """That a model without the watermark matches in as many."""
    is_present: bool


def find_watermark(
    ledger: Ledger, charter: Charter, model: Path, given: Key | str
) -> WatermarkReport:
    signed = statement(ledger.charter.digest)
    try:
        proof = given.sign(signed) if isinstance(given, Key) else bytes.fromhex(given)
    except ValueError:
        raise ConfigError("a proof is the 130 hexadecimal digits that its member got") from None
    signer = signer_of(signed, proof)
    known = (
        ledger.members[number]
        for amendable in (ledger.amendable, *(round_.amendable for round_ in ledger.settled))
        for number, address in enumerate(amendable.addresses)
        if address == signer
    )
    if (member := next(known, None)) is None:
        raise ConfigError("that key or proof is not that of a member of this federation")
    tensors = load_model(model, charter.model, any_type=True)
    parameters = Joined(tensors[spec.name] for spec in charter.model.parameters)[:]
    matching = int(np.sum(Watermark(proof, len(parameters)).projections(parameters) > 0))
    return WatermarkReport(
        member=member.address,
        name=member.name,
        proof=proof.hex(),
        matching=matching,
        chance=sum(math.comb(BITS, count) for count in range(matching, BITS + 1)) / 2**BITS,
        is_present=matching >= NEEDED,
    )
