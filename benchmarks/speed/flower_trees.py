"""Flower's simulation of XGBoost bagging. It runs in Flower's environment."""

import os
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import xgboost
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedXgbBagging
from flwr.simulation import run_simulation

JOB = Path(os.environ["BENCHMARK_JOB"])
SITES, TEST, PARAMETERS, ROUNDS = pickle.loads(JOB.read_bytes())
client, server = ClientApp(), ServerApp()


@cache
def rows_of(site):
    return xgboost.DMatrix(*SITES[site])


def record_of(model):
    return ArrayRecord([np.frombuffer(model, np.uint8)])


def model_in(record):
    return bytearray(record["0"].numpy().tobytes()) or None


@client.train()
def train(message, context):
    rows = rows_of(context.node_config["partition-id"])
    booster = xgboost.train(PARAMETERS, rows, 1, xgb_model=model_in(message.content["arrays"]))
    newest = booster[booster.num_boosted_rounds() - 1 :].save_raw("json")
    size = MetricRecord({"num-examples": rows.num_row()})
    return Message(RecordDict({"arrays": record_of(newest), "metrics": size}), reply_to=message)


@server.main()
def federate(grid, context):
    strategy = FedXgbBagging(fraction_evaluate=0.0, min_train_nodes=len(SITES))
    final = model_in(strategy.start(grid, record_of(b""), ROUNDS).arrays)
    np.save(JOB.with_suffix(".npy"), xgboost.Booster(model_file=final).inplace_predict(TEST))


def main():
    config = {
        "client_resources": {"num_cpus": 1, "num_gpus": 0},
        "init_args": {"num_cpus": len(os.sched_getaffinity(0)), "include_dashboard": False},
    }
    run_simulation(server, client, len(SITES), backend_config=config)
