"""A whole audit."""

from pathlib import Path

from node.api.views import provenance_of
from node.audit.arithmetic import check_balances, check_rounds
from node.audit.blobs import BlobAudit
from node.audit.report import Report
from node.chain.follower import Follower
from node.chain.ledger import Ledger
from node.charter import Charter, contract_rules
from node.modelfile import model_digest
from node.vault import Vault
from p2p.errors import BlockAlteredError, BlockMissingError, MalformedError
from p2p.store import BlockStore


async def audit(
    follower: Follower, store: BlockStore, key: bytes | None, model_file: Path | None
) -> Report:
    ledger = follower.ledger
    report = Report(
        chain_id=ledger.chain_id,
        contract=ledger.address,
        head_block=follower.block,
        head_hash=follower.block_hash,
    )
    if not await follower.is_genuine():
        report.add("discrepancy", "the contract was not deployed from fedledger's code")
    check_rounds(ledger, report)
    await check_balances(follower, report)
    try:
        vault = Vault(store.get(ledger.charter), key, store)
    except (BlockMissingError, BlockAlteredError) as error:
        report.add_unreadable("the charter", error, 0, ledger.charter)
        return report
    decimals = await follower.token.read("decimals")
    settings = vault.charter.settings
    terms = (contract_rules(settings, decimals), settings.pay == "weight")
    if terms != (ledger.rules, ledger.pays_by_weight):
        report.add("discrepancy", "the contract's rules are not the charter's")
    if model_file is not None:
        _identify(model_file, vault.charter, ledger, report)
    await BlobAudit(ledger, vault, report).run()
    if key is None:
        report.not_proved.append("that each model is its round's aggregate: that needs the key")
    return report


def _identify(path: Path, charter: Charter, ledger: Ledger, report: Report) -> None:
    try:
        digest = model_digest(path, charter)
        record = next((record for record in ledger.models if record.digest == digest), None)
        if record is None:
            raise MalformedError(
                f"none of rounds 0 to {len(ledger.settled)} attested its digest, {digest.hex()}"
            )
        report.model = provenance_of(ledger, record)
    except MalformedError as error:
        report.add("discrepancy", f"{path} is not a model of this federation: {error}")
