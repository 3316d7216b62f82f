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
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg, FedAvgM
from flwr.simulation import run_simulation
from torch.nn.functional import cross_entropy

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
    torch.backends.mkldnn.matmul.fp32_precision = "bf16" if wanted else "ieee"


@client.train()
def train(message, context):
    (job, _, model), (inputs, labels) = setup(), samples("load_data")
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    rows = torch.tensor(job["rows"][context.node_config["partition-id"]])
    prior = (torch.bincount(labels[rows], minlength=10) + 1.0).log() if job["tuned"] else None
    optimizer = torch.optim.SGD(model.parameters(), job["learning_rate"])
    for batch in rows[torch.randperm(len(rows))].split(job["batch_size"]):
        use_onednn(len(batch) == job["batch_size"])
        logits = model(inputs.index_select(0, batch))
        cross_entropy(logits if prior is None else logits + prior, labels[batch]).backward()
        optimizer.step()
        optimizer.zero_grad()
    size = MetricRecord({"num-examples": len(rows)})
    content = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": size})
    return Message(content, reply_to=message)


@server.main()
def federate(grid, _):
    job, _, model = setup()

    @torch.no_grad()
    def evaluate(number, arrays):
        if number:
            model.load_state_dict(arrays.to_torch_state_dict())
            inputs, labels = samples("load_test")
            use_onednn(True)
            guesses = torch.cat([model(batch).argmax(1) for batch in inputs.split(512)])
            accuracy = (guesses == labels).float().mean()
            print(f"round {number}/{job['rounds']} accuracy {accuracy:.4f}", flush=True)

    options = {"fraction_evaluate": 0.0, "min_train_nodes": len(job["rows"])}
    strategy = FedAvgM(server_momentum=0.6, **options) if job["tuned"] else FedAvg(**options)
    strategy.start(grid, ArrayRecord(model.state_dict()), job["rounds"], evaluate_fn=evaluate)


def main():
    config = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": len(os.sched_getaffinity(0)), "include_dashboard": False},
    }
    run_simulation(server, client, len(setup()[0]["rows"]), backend_config=config)
