"""FedRep (Collins et al., 2021): the last linear layer is each member's own.

A member trains it `head_passes` times, and then the layers before it once.
"""

from node.errors import ConfigError
from node.learning.training.local_round import LocalRound, Train


def fedrep(local: LocalRound, train: Train, head_passes: float) -> None:
    head = local.names_in([local.last_linear()])
    if not (body := local.parameters.keys() - head):
        raise ConfigError("fedrep needs trainable layers before the last nn.Linear")
    with local.personal(head):
        with local.frozen(body):
            for _ in range(max(int(head_passes), 1)):
                train()
        with local.frozen(head):
            train()
