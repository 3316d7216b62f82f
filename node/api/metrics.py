"""Prometheus metrics, read off the ledger and the peer when they are scraped."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from node.chain.indexer import Indexer
from node.round.peer import Peer


class Metrics(Collector):
    def __init__(self, indexer: Indexer, peer: Peer | None) -> None:
        self._indexer, self._peer = indexer, peer

    def collect(self) -> Iterator[Metric]:
        indexer, ledger = self._indexer, self._indexer.ledger
        gauges: list[tuple[str, str, float]] = [
            ("block", "The last block read.", indexer.block),
            ("chain_silence_seconds", "Since the chain last answered.", indexer.silent_seconds),
            ("phase", "From 0, setup, to 6, ended; 7 is the seed's reveal.", ledger.phase),
            ("waiting", "Members that the phase waits for.", len(ledger.due)),
            ("budget", "Token units left to pay out.", ledger.budget),
        ]
        counters = [
            ("rounds_settled", "Rounds that produced a model.", len(ledger.settled)),
            ("rounds_void", "Attempts that did not.", sum(r.void for r in ledger.attempts)),
        ]
        if self._peer is not None:
            member, overlay = self._peer.membership.member, self._peer.overlay
            gauges += [
                ("reputation_points", "This member's, from 0 to 10,000.", member.reputation),
                ("stake", "This member's, in token units.", member.stake),
                ("neighbours", "Members linked to this one.", len(overlay.gossip.neighbours)),
            ]
            counters += [
                ("rewards", "This member's, in token units.", member.rewards),
                ("served_bytes", "Blocks sent, relayed ones too.", overlay.bytes_served),
                ("pulled_bytes", "Blocks received, relayed ones too.", overlay.bytes_pulled),
            ]
        for name, text, level in gauges:
            yield GaugeMetricFamily(f"fedledger_{name}", text, level)
        for name, text, count in counters:
            yield CounterMetricFamily(f"fedledger_{name}", text, count)
