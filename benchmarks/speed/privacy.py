"""One member's epoch of DP-SGD, beside both of Opacus's ways to clip."""

import warnings
from functools import partial

import numpy as np
import torch
from opacus import PrivacyEngine
from torch.utils.data import DataLoader, TensorDataset

from measure import HERE, heading, median_seconds, row
from node.config.settings import load_settings
from node.learning.data.samples import LocalData, Samples, load_shared
from node.learning.model.network import Network
from node.learning.model.threads import use_one_thread
from node.learning.tasks.loader import Task, find_task
from node.learning.training.learner import Learner

SAMPLES = 3200
MODELS = {"MLP": "fashion-mnist", "LeNet": str(HERE / "tasks" / "lenet")}


def run(_, seeds):
    use_one_thread()
    heading(f"An epoch of {SAMPLES:,} samples", "fedledger", "Opacus", "Opacus, ghost clipping")
    for name, place in MODELS.items():
        task = Task(find_task(place))
        settings = load_settings(task.folder, {"epsilon": 8})
        samples = Samples.load(task, "load_data", None).take(np.arange(SAMPLES))
        network = Network(task, seeds[0])
        learner = Learner(network, settings, LocalData(samples, samples, load_shared(task, None)))
        jobs = [partial(learner.train, network.read(network.schema.exchanged), seeds[0])]
        with warnings.catch_warnings(action="ignore"):
            for mode in ("hooks", "ghost"):
                jobs.append(opacus_epoch(Network(task, seeds[0]).module, samples, settings, mode))
            row(name, *(f"{median_seconds(job):.2f} s" for job in jobs))


def opacus_epoch(model, samples, settings, mode):
    """Its batches are sliced, as ours are, and not collated a sample at a time."""
    data, loss = TensorDataset(*samples.batch(samples.rows)), torch.nn.CrossEntropyLoss()
    private, optimizer, *own_loss, loader = PrivacyEngine(accountant="rdp").make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), settings.learning_rate),
        criterion=loss,
        data_loader=DataLoader(data, settings.batch_size),
        noise_multiplier=1.0,
        max_grad_norm=settings.max_grad_norm,
        grad_sample_mode=mode,
    )

    def epoch():
        for inputs, labels in (data[rows] for rows in loader.batch_sampler):
            optimizer.zero_grad()
            (own_loss or [loss])[0](private(inputs), labels).backward()
            optimizer.step()

    return epoch
