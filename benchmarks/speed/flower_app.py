"""Flower's simulation on a fedledger task's model and samples. It has an environment of its own.

Each actor takes one core and keeps its model and data, batches are sliced without a DataLoader,
full ones go to oneDNN as fedledger's do, and only the server evaluates.
"""

import json
import os
import runpy
from functools import cache

import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server import strategy as strategies
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg, FedAvgM
from flwr.simulation import run_simulation
from torch.nn.functional import cross_entropy

from node.system.tuning import onednn_is_better

client, server = ClientApp(), ServerApp()


@cache
def setup():
    torch.set_num_threads(1)
    with open(os.environ["BENCHMARK_JOB"]) as file:
        job = json.load(file)
    task = runpy.run_path(job["task"])
    torch.manual_seed(job["seed"])
    return job, task, task["build_model"]()


@cache
def samples(hook):
    return setup()[1][hook](None).tensors


def use_onednn(wanted):
    torch.backends.mkldnn.matmul.fp32_precision = (
        "bf16" if wanted and onednn_is_better() else "ieee"
    )


def train(partition):
    """Returns the number of samples."""
    (job, _, model), (inputs, labels) = setup(), samples("load_data")
    rows = torch.tensor(job["rows"][partition])
    is_tuned = job["kind"] == "tuned"
    prior = (torch.bincount(labels[rows], minlength=10) + 1.0).log() if is_tuned else None
    optimizer = torch.optim.SGD(model.parameters(), job["learning_rate"])
    for batch in rows[torch.randperm(len(rows))].split(job["batch_size"]):
        use_onednn(len(batch) == job["batch_size"])
        logits = model(inputs.index_select(0, batch))
        cross_entropy(logits if prior is None else logits + prior, labels[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
    return len(rows)


@torch.no_grad()
def evaluate(number, state):
    job, _, model = setup()
    if number:
        model.load_state_dict(state)
        inputs, labels = samples("load_test")
        use_onednn(True)
        guesses = torch.cat([model(batch).argmax(1) for batch in inputs.split(512)])
        accuracy = (guesses == labels).float().mean()
        print(f"round {number}/{job['rounds']} accuracy {accuracy:.4f}", flush=True)


@client.train()
def train_openly(message, context):
    model = setup()[2]
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    size = MetricRecord({"num-examples": train(context.node_config["partition-id"])})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": size})
    return Message(content, reply_to=message)


@server.main()
def federate(grid, context):
    job, _, model = setup()
    if job["kind"] == "secure":
        return federate_securely(grid, context)
    options = {"fraction_evaluate": 0.0, "min_train_nodes": len(job["rows"])}
    is_tuned = job["kind"] == "tuned"
    strategy = FedAvgM(server_momentum=0.6, **options) if is_tuned else FedAvg(**options)
    return strategy.start(
        grid,
        ArrayRecord(model.state_dict()),
        job["rounds"],
        evaluate_fn=lambda number, arrays: evaluate(number, arrays.to_torch_state_dict()),
    )


# SecAgg+ works only with Flower's older interface, whose models are lists of arrays.
def arrays_of(model):
    return [tensor.numpy() for tensor in model.state_dict().values()]


def state_of(arrays):
    return dict(zip(setup()[2].state_dict(), map(torch.from_numpy, arrays), strict=True))


class SecureClient(NumPyClient):
    def __init__(self, context):
        self.partition = context.node_config["partition-id"]

    def fit(self, parameters, config):
        model = setup()[2]
        model.load_state_dict(state_of(parameters))
        size = train(self.partition)
        return arrays_of(model), size, {}


def secure_client(context):
    return SecureClient(context).to_client()


def federate_securely(grid, context):
    job, _, model = setup()
    strategy = strategies.FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=len(job["rows"]),
        min_available_clients=len(job["rows"]),
        initial_parameters=ndarrays_to_parameters(arrays_of(model)),
        evaluate_fn=lambda number, arrays, _: evaluate(number, state_of(arrays)),
    )
    secure_sum = SecAggPlusWorkflow(5, 3, max_weight=max(map(len, job["rows"])))
    legacy = LegacyContext(context, ServerConfig(job["rounds"]), strategy)
    DefaultWorkflow(fit_workflow=secure_sum)(grid, legacy)


def main():
    config = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": len(os.sched_getaffinity(0)), "include_dashboard": False},
    }
    job = setup()[0]
    own = ClientApp(secure_client, [secaggplus_mod]) if job["kind"] == "secure" else client
    run_simulation(server, own, len(job["rows"]), backend_config=config)
