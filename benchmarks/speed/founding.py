"""From the command to a devnet's first round, with many members."""

import json

from measure import FEDLEDGER, heading, judged, row, watch

PEERS, TARGET = 1000, 15


def run(scratch, seeds):
    options = ("--task", "fashion-mnist", "--peers", PEERS, "--set", "trainers=100", "--rounds", 2)
    line = [FEDLEDGER, "devnet", "--dir", scratch / "run", "--seed", seeds[0], *options]
    one = watch(line, memory=True)
    report = json.loads((scratch / "run" / "report.json").read_text())
    founding = one.times[0] - report["rounds"][0]["seconds"]
    heading(f"{PEERS:,} peers, 100 training a round", "Measured", "Target")
    row("Until round 1 begins", judged(f"{founding:.0f} s", founding <= TARGET), f"{TARGET} s")
    row("A round", f"{one.steady:.0f} s", "")
    row("Peak memory", judged(f"{one.memory / 1e9:.1f} GB", one.memory < 8e9), "8 GB")
