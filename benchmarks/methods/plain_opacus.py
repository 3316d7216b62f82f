"""DP-SGD and FedAvg with nothing but Opacus, on a devnet's split and settings."""

import copy
import warnings

import torch
from opacus import PrivacyEngine
from torch.utils.data import DataLoader, TensorDataset


def accuracy(specs, model):
    """Of the last round's model."""
    total = sum(peer.weight for peer in specs.peers)
    for _ in range(specs.settings.rounds):
        states = [train(copy.deepcopy(model), peer, specs.settings) for peer in specs.peers]
        shares = [peer.weight / total for peer in specs.peers]
        pairs = list(zip(states, shares, strict=True))
        model.load_state_dict({n: sum(own[n] * share for own, share in pairs) for n in states[0]})
    (test,) = specs.test
    inputs, labels = test.batch(test.rows)
    return (model(inputs).argmax(1) == labels).float().mean().item()


def train(model, peer, settings):
    samples = peer.local_data.train
    with warnings.catch_warnings(action="ignore"):
        private, optimizer, loss, loader = PrivacyEngine(
            accountant="rdp"
        ).make_private_with_epsilon(
            module=model,
            optimizer=torch.optim.SGD(model.parameters(), settings.learning_rate),
            criterion=torch.nn.CrossEntropyLoss(),
            data_loader=DataLoader(
                TensorDataset(*samples.batch(samples.rows)), settings.batch_size
            ),
            target_epsilon=settings.epsilon,
            target_delta=settings.delta,
            epochs=settings.rounds,
            max_grad_norm=settings.max_grad_norm,
            grad_sample_mode="ghost",
        )
        for inputs, labels in loader:
            optimizer.zero_grad()
            loss(private(inputs), labels).backward()
            optimizer.step()
    return model.state_dict()
