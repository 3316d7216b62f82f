"""Follows a federation's first model back through those that it succeeds."""

from contextlib import suppress

from node.audit.report import Report
from node.chain.client import Client
from node.chain.indexer import Indexer
from node.chain.ledger import Ledger
from node.chain.locator import Locator
from node.errors import ChainError
from node.views import provenance_of


async def follow_predecessors(ledger: Ledger, client: Client | None, report: Report) -> None:
    """As far as they are on this chain. Each is older than the last, so this ends."""
    while link := ledger.predecessor:
        earlier = None
        if client and link.first_block < ledger.created.block:
            locator = Locator(
                chain_id=link.chain_id, address=link.federation, block=link.first_block
            )
            with suppress(ChainError, LookupError):
                indexer = await Indexer.start(client, locator)
                earlier = indexer.ledger if await indexer.is_genuine() else None
        if earlier is None:
            report.not_proved.append(
                f"that the first model of {ledger.address} is the one of round {link.round} of "
                f"{link.federation} on chain {link.chain_id}: audit that with this model as --model"
            )
            return
        record = next((one for one in earlier.models if one.cid.digest == link.model), None)
        if record is None or record.digest != ledger.models[0].digest:
            message = f"the first model of {ledger.address} is no model of {link.federation}"
            report.add("discrepancy", message)
            return
        report.predecessors.append(provenance_of(earlier, record))
        ledger = earlier
