"""Gas and bytes a round, as a federation grows."""

from collections import Counter
from itertools import pairwise
from statistics import mean

import fedledger
from devnet.report import DevnetReport
from measure import FASHION, devnet, heading, judged, row
from node.storage.home import Home
from node.storage.observations import Observations

GAS_TARGETS = {10: None, 20: 45_000, 100: 30_000}


def run(scratch, seeds):
    titles = ("A trainer sends", "receives", "The busiest trainer moves", "A validator receives")
    titles += ("The busiest validator moves",)
    heading("Peers", "Gas an update", "Target", *titles)
    for peers, target in GAS_TARGETS.items():
        folder = scratch / str(peers)
        moved = traffic(folder, peers, seeds[0])
        # The first round fills storage that later ones reuse, and the last draws no committee.
        rounds = DevnetReport.model_validate_json((folder / "report.json").read_text()).rounds[1:-1]
        gas = sum(one.gas for one in rounds) / sum(one.updates for one in rounds)
        shown = judged(f"{gas / 1000:.0f}k", gas <= (target or gas))
        row(
            peers,
            shown,
            f"{target // 1000}k" if target else "",
            *(f"{n / 1e6:.1f} MB" for n in moved),
        )


def traffic(folder, peers, seed):
    totals = []

    def note(_):
        flows = Observations.read(Home(folder)).traffic
        totals.append(Counter({(flow.source, flow.target): flow.bytes for flow in flows}))

    devnet(folder, *FASHION, "--peers", peers, "--rounds", 4, "--seed", seed, until=note)
    federation, trainers, validators = fedledger.Federation.open(folder), [], []
    members = [peer.address for peer in federation.peers()]
    for (before, after), round_ in zip(pairwise(totals), federation.rounds()[1:], strict=True):
        for member in members:
            moved = [
                sum(size for link, size in (after - before).items() if link[end] == member)
                for end in (0, 1)
            ]
            (validators if member in round_.committee else trainers).append(moved)
    sent, received = map(mean, zip(*trainers, strict=True))
    return (
        sent,
        received,
        max(map(sum, trainers)),
        mean(moved[1] for moved in validators),
        max(map(sum, validators)),
    )
