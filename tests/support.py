"""Real programs for the tests to run against, and the command line as a user calls it."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil
import pytest
import requests
from web3 import Web3

from forking import run_forked
from node.chain.artifacts import FEDERATION, TOKEN, artifact

ROOT = Path(__file__).parents[1]
FEDLEDGER = str(Path(sys.executable).with_name("fedledger"))
OPEN = ("--set", "secure_aggregation=false")
PASSPHRASE = "correct horse"
ENVIRONMENT = {**os.environ, "FEDLEDGER_PASSPHRASE": PASSPHRASE, "IPFS_TELEMETRY": "off"}


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def program(name, pattern):
    return str(next(ROOT.glob(pattern), "")) or shutil.which(name) or lacking(name)


def anvil_program():
    return program("anvil", "contracts/node_modules/@foundry-rs/anvil-*/bin/anvil")


def fashion_folder():
    folders = (root / "usr/share/datasets/fashion-mnist" for root in (Path("/"), ROOT / ".tools"))
    return next((folder for folder in folders if folder.exists()), None) or lacking("Fashion-MNIST")


def cli(*arguments, status=0, **options):
    command = [FEDLEDGER, *map(str, arguments)]
    if options.keys() <= {"cwd"}:
        result = run_forked(command, ENVIRONMENT, **options)
    else:
        options.setdefault("env", ENVIRONMENT)
        result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def devnet(folder, *arguments):
    return json.loads(cli("devnet", "--json", "--dir", folder, *arguments).stdout)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def processes_naming(path):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if str(path) in (process.info["cmdline"] or ())
    ]


@contextmanager
def running(*command, log=os.devnull, **options):
    options.setdefault("env", ENVIRONMENT)
    with open(log, "a") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def anvil(*options):
    with NamedTemporaryFile() as log, running(anvil_program(), "--port", 0, *options, log=log.name):
        found = eventually(lambda: re.search(r"Listening on (\S+)\n", Path(log.name).read_text()))
        yield f"http://{found[1]}"


@contextmanager
def hardhat(folder):
    """It looks for itself in its project's folder."""
    script = program("hardhat", "contracts/node_modules/hardhat/dist/src/cli.js")
    folder.mkdir()
    (folder / "node_modules").symlink_to(ROOT / "contracts/node_modules")
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "hardhat.config.js").write_text("export default {};")
    options = {"cwd": folder, "env": ENVIRONMENT | {"CI": "1", "HOME": str(folder)}}
    with running(
        "node", script, "node", "--port", port := free_port(), log=folder / "log", **options
    ):
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


class Server:
    def __init__(self, url, chain, run, process, log):
        self.url, self.chain, self.process, self.log = url, chain, process, log
        self.secret = (run / "api.token").read_text()
        self.token = {"Authorization": f"Bearer {self.secret}"}

    def get(self, path, **options):
        return requests.get(self.url + path, **options)


@contextmanager
def serving(run):
    log = run.with_name(f"{run.name}.serve.log")
    with running(FEDLEDGER, "serve", "--dir", run, "--port", 0, log=log) as process:
        found = eventually(
            lambda: re.search(r"Dashboard: (\S+)/\n.*\nChain: (\S+)\n", log.read_text())
        )
        yield Server(*found.groups(), run, process, log)


class Kubo:
    def __init__(self, folder, prefix=()):
        self.program = (*prefix, program("ipfs", ".tools/kubo/bin/ipfs"))
        self.folder, self.env = folder, {**ENVIRONMENT, "IPFS_PATH": str(folder)}
        self("init", "--profile", "test")
        self("config", "Routing.Type", "none")

    def __call__(self, *arguments):
        command = [*self.program, *arguments]
        return subprocess.run(command, env=self.env, check=True, capture_output=True).stdout

    @contextmanager
    def daemon(self, offline=True):
        with running(*self.program, "daemon", *["--offline"] * offline, env=self.env):
            api = self.folder / "api"
            _, _, host, _, port = eventually(lambda: api.exists() and api.read_text()).split("/")
            self.url = f"http://{host}:{port}"
            yield self


def web3_at(url):
    return Web3(Web3.HTTPProvider(url))


def contracts(web3, federation, token):
    return (
        web3.eth.contract(federation, abi=artifact(FEDERATION).abi).functions,
        web3.eth.contract(token, abi=artifact(TOKEN).abi).functions,
    )


def give_coins(url, address, coins=10):
    web3 = web3_at(url)
    transfer = {"from": web3.eth.accounts[0], "to": address, "value": coins * 10**18}
    web3.eth.wait_for_transaction_receipt(web3.eth.send_transaction(transfer))


def write_task(folder, code, settings=""):
    folder.mkdir()
    (folder / "task.py").write_text(code)
    (folder / "fedledger.toml").write_text(settings)
    return folder


TINY_TASK = """
import torch
from torch import nn
from torch.utils.data import TensorDataset

def build_model():
    return nn.Linear(4, 2)

def load_data(path):
    x = torch.randn(600, 4, generator=torch.Generator().manual_seed(1))
    return TensorDataset(x, (x.sum(1) > 0).long())
"""
