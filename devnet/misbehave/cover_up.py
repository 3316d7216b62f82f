"""Submits the opposite change. As a holder, hides that by moving score to its friends from one of
them, who takes as much as can pass for a real score."""

from devnet.misbehave.befriend import Befriend
from devnet.misbehave.sign_flip import SignFlip


class CoverUp(Befriend, SignFlip):
    pass
