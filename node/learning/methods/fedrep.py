"""FedRep (Collins et al., 2021): the last linear layer is each member's own.

A member trains it `strength` times, and then the layers before it once.
"""

from node.errors import ConfigError
from node.learning.turn import Train, Turn


def fedrep(turn: Turn, train: Train, strength: float) -> None:
    head = turn.names_in([turn.last_linear()])
    if not (body := turn.parameters.keys() - head):
        raise ConfigError("fedrep needs trainable layers before the last nn.Linear")
    with turn.personal(head):
        with turn.frozen(body):
            for _ in range(max(int(strength), 1)):
                train()
        with turn.frozen(head):
            train()
