"""Four hospitals following docs/federation.md, command by command."""

import json
import subprocess
from contextlib import ExitStack

from forking import run_forked
from support import ENVIRONMENT, FEDLEDGER, PASSPHRASE, running

NAMES = ["a", "b", "c", "d"]


class Consortium(ExitStack):
    """`prefix(party)` is what runs a command on that party's machine."""

    def __init__(self, folder, rpc, prefix=lambda party: ()):
        super().__init__()
        self.folder, self.rpc, self.prefix = folder, rpc, prefix
        self.addresses, self.nodes, self.options, self.environments = {}, {}, {}, {}

    def run(self, party, *arguments, status=0):
        command = [*self.prefix(party), FEDLEDGER, *map(str, arguments)]
        environment = self.environments.get(party, ENVIRONMENT)
        if self.prefix(party) or "node" in arguments:  # These depend on the party's network.
            result = subprocess.run(
                command, capture_output=True, text=True, cwd=self.folder, env=environment
            )
        else:
            result = run_forked(command, environment, self.folder)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result.stdout + (result.stderr if status else "")

    def make_key(self, party):
        card = self.run(party, "key", f"{party}.key").strip()
        self.addresses[party] = card.partition(".")[0]
        return card

    def found(self, give_coins, *options):
        self.run("owner", "init", "task", "--csv", "sites/a.csv", "--label", "diagnosis")
        self.make_key("owner")
        give_coins(self.addresses["owner"])
        owner = ("--dir", "owner", "--key", "owner.key")
        self.run("owner", "create", "--task", "task", "--rpc", self.rpc, *owner, *options)
        for name, weight in zip(NAMES, (200, 150, 130, 89), strict=True):
            terms = ("--name", name, "--weight", weight, "--fund")
            self.run("owner", "admit", self.make_key(name), *owner, *terms)

    def enrol(self, federation, owner, name, key):
        """The quick way in, for a task that makes its own data."""
        key.save(self.folder / f"{name}.key", PASSPHRASE)
        invite = self.folder / f"{name}.invite"
        federation.admit(owner, key.card, invite, name=name, weight=1, fund="1")
        (self.folder / "sites").mkdir(exist_ok=True)
        (self.folder / "sites" / f"{name}.csv").touch()

    def node_command(self, name):
        own = ("--invite", f"{name}.invite", "--key", f"{name}.key", "--dir", name)
        return (
            "node",
            *own,
            "--task",
            "task",
            "--data",
            f"sites/{name}.csv",
            *("--stay", 0),
            *self.options.get(name, ()),
        )

    def start(self, name):
        command = (*self.prefix(name), FEDLEDGER, *self.node_command(name))
        log, environment = self.folder / f"{name}.log", self.environments.get(name, ENVIRONMENT)
        self.nodes[name] = self.enter_context(
            running(*command, log=log, cwd=self.folder, env=environment)
        )

    def kill(self, name):
        self.nodes[name].kill()
        self.nodes[name].wait()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def finish(self, seconds):
        for name, node in self.nodes.items():
            assert node.wait(seconds) == 0, self.log(name)
            assert "Traceback" not in self.log(name), self.log(name)

    def status(self):
        return json.loads(self.run("owner", "status", "--dir", "owner", "--json"))

    def claim_and_leave(self):
        for name in NAMES:
            for command in ("claim", "leave"):
                self.run(name, command, "--dir", name, "--key", f"{name}.key")

    def audit_as_fifth_party(self, ipfs):
        self.run("owner", "admit", self.make_key("fifth"), "--dir", "owner", "--auditor")
        invite = ("--invite", "auditor.invite", "--key", "fifth.key")
        return json.loads(self.run("fifth", "audit", *invite, "--ipfs", ipfs, "--json"))
