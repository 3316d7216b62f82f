"""Drawn trainers, crowded workers, and a devnet on a Ray cluster of two nodes."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from devnet.workers.shared_blocks import OwnBlocks, SharedBlobStore
from fedledger import Federation
from p2p.errors import BlockMissingError
from p2p.manifest import blocks_of
from scripted import scripted
from support import (
    ENVIRONMENT,
    FEDLEDGER,
    TINY_TASK,
    cli,
    devnet,
    eventually,
    free_port,
    running,
    write_task,
)

ON_LOOPBACK = {
    **ENVIRONMENT,
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def test_only_the_drawn_members_train_and_the_audit_redoes_the_draw(tmp_path):
    task = write_task(tmp_path / "task", TINY_TASK, "trainers = 5")
    report = devnet(tmp_path / "run", "--task", task, "--peers", 40, "--rounds", 3)
    assert [round_["updates"] for round_ in report["rounds"]] == [5, 5, 5]
    federation = Federation.open(tmp_path / "run")
    drawn = {frozenset(u.author for u in federation.round(n).updates) for n in (1, 2, 3)}
    assert len(drawn) == 3
    assert {peer["status"] for peer in report["peers"]} == {"active"}
    audit = federation.audit()
    assert (audit.result, audit.checked["aggregates"]) == ("verified", 3)


def test_a_workers_peers_hold_a_model_once_but_each_must_have_its_blocks(tmp_path):
    async def scenario():
        async with scripted(tmp_path, [1, 1]) as script:
            pool, first = script.blobs.store, script.ledger.models[0]
            blocks, charter = blocks_of(pool, first.cid), pool.get(script.ledger.charter)

            async def read(own):
                blobs = SharedBlobStore(charter, script.home.key(), OwnBlocks(pool, set(), own))
                return next(iter((await blobs.read_model(first)).tensors.values()))

            held = await read(blocks)
            assert np.shares_memory(held, await read(blocks))
            with pytest.raises(BlockMissingError):
                await read([first.cid])

    asyncio.run(scenario())


def test_a_ray_cluster_that_is_not_there_is_named_at_once(tmp_path):
    options = ("--task", write_task(tmp_path / "task", TINY_TASK), "--dir", tmp_path / "run")
    refusal = cli(
        "devnet",
        *options,
        "--ray",
        f"127.0.0.1:{free_port()}",
        status=1,
        env=ON_LOOPBACK,
        timeout=30,
    )
    assert "cannot join the Ray cluster" in refusal.stderr
    assert not (tmp_path / "run").exists()


@contextmanager
def two_nodes():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", CLUSTER], env=ON_LOOPBACK, **pipes) as cluster:
        yield cluster.stdout.readline().strip()


def test_ray_gives_the_same_models_and_keeps_the_chain_on_loopback(tmp_path):
    where = tmp_path / "nodes"
    spy = f"""
import os
with open({str(where)!r}, "a") as file:
    print(os.getppid(), file=file)
"""
    options = ["--task", write_task(tmp_path / "task", TINY_TASK + spy), "--peers", 6]
    options += ["--rounds", 3, "--misbehave", "sign-flip"]
    local = devnet(tmp_path / "local", *options)
    where.unlink()
    run = tmp_path / "ray"
    with two_nodes() as address:
        line = [FEDLEDGER, "devnet", "--dir", run, *options, "--ray", address]
        with running(*line, log=tmp_path / "log", env=ON_LOOPBACK) as launcher:
            chain = eventually(
                lambda: (run / "chain.url").exists() and (run / "chain.url").read_text()
            )
            assert chain.startswith("http://127.0.0.1:")
            assert launcher.wait() == 0, (tmp_path / "log").read_text()
    report = json.loads((run / "report.json").read_text())
    assert [one["model"] for one in report["rounds"]] == [one["model"] for one in local["rounds"]]
    assert len(set(where.read_text().split())) == 3, "the launcher, and a worker on each node"
    assert Federation.open(run).audit().checked["aggregates"] == 3
