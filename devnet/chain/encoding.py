"""py-evm's blocks, transactions and receipts in the JSON of the Ethereum RPC specification."""

from collections.abc import Sequence
from typing import Any

import rlp
from eth._utils.address import generate_contract_address

from devnet.chain.database import Json

_HEADER = {
    "number": "block_number",
    "hash": "hash",
    "parentHash": "parent_hash",
    "sha3Uncles": "uncles_hash",
    "miner": "coinbase",
    "stateRoot": "state_root",
    "transactionsRoot": "transaction_root",
    "receiptsRoot": "receipt_root",
    "difficulty": "difficulty",
    "gasLimit": "gas_limit",
    "gasUsed": "gas_used",
    "timestamp": "timestamp",
    "extraData": "extra_data",
    "mixHash": "mix_hash",
    "nonce": "nonce",
    "baseFeePerGas": "base_fee_per_gas",
    "withdrawalsRoot": "withdrawals_root",
    "blobGasUsed": "blob_gas_used",
    "excessBlobGas": "excess_blob_gas",
    "parentBeaconBlockRoot": "parent_beacon_block_root",
    "requestsHash": "requests_hash",
}


def to_hex(value: int | bytes) -> str:
    return hex(value) if isinstance(value, int) else "0x" + value.hex()


def encode_block(block: Any) -> Json:
    return {name: to_hex(getattr(block.header, field)) for name, field in _HEADER.items()} | {
        "logsBloom": to_hex(block.header.bloom.to_bytes(256)),
        "size": hex(len(rlp.encode(block))),
        "transactions": [to_hex(transaction.hash) for transaction in block.transactions],
        "uncles": [],
        "withdrawals": [],
    }


def encode_transactions(block: Any, receipts: Sequence[Any]) -> list[tuple[Json, Json]]:
    header, encoded = block.header, []
    gas_before = logs_before = 0
    for index, (tx, receipt) in enumerate(zip(block.transactions, receipts, strict=True)):
        price = min(tx.max_fee_per_gas, header.base_fee_per_gas + tx.max_priority_fee_per_gas)
        place = _hexed(blockHash=header.hash, blockNumber=block.number, transactionIndex=index)
        common = place | {"from": to_hex(tx.sender), "to": to_hex(tx.to) if tx.to else None}
        common["type"] = hex(tx.type_id or 0)
        transaction = _hexed(
            hash=tx.hash,
            nonce=tx.nonce,
            value=tx.value,
            input=tx.data,
            gas=tx.gas,
            gasPrice=price,
            chainId=tx.chain_id,
            v=tx.y_parity if tx.type_id else tx.v,
            r=tx.r,
            s=tx.s,
        )
        if tx.type_id:
            transaction["accessList"] = [
                {"address": to_hex(address), "storageKeys": [to_hex(k.to_bytes(32)) for k in keys]}
                for address, keys in tx.access_list
            ]
        if tx.type_id == 2:
            transaction |= _hexed(
                maxFeePerGas=tx.max_fee_per_gas, maxPriorityFeePerGas=tx.max_priority_fee_per_gas
            )
        logs = [
            place
            | _hexed(address=log.address, data=log.data, logIndex=number, transactionHash=tx.hash)
            | {"topics": [to_hex(topic.to_bytes(32)) for topic in log.topics], "removed": False}
            for number, log in enumerate(receipt.logs, logs_before)
        ]
        outcome = _hexed(
            transactionHash=tx.hash,
            status=int.from_bytes(receipt.state_root),
            gasUsed=receipt.gas_used - gas_before,
            cumulativeGasUsed=receipt.gas_used,
            effectiveGasPrice=price,
            logsBloom=receipt.bloom.to_bytes(256),
        )
        created = None if tx.to else to_hex(generate_contract_address(tx.sender, tx.nonce))
        encoded.append(
            (common | transaction, common | outcome | {"logs": logs, "contractAddress": created})
        )
        gas_before, logs_before = receipt.gas_used, logs_before + len(logs)
    return encoded


def _hexed(**values: int | bytes) -> Json:
    return {name: to_hex(value) for name, value in values.items()}
