"""Where a federation is: its chain, its contract and the nodes to ask."""

from typing import Literal, Self

from pydantic import BaseModel

from node.errors import ConfigError


class Locator(BaseModel):
    """Where the federation is. It is also the public part of an invite."""

    version: Literal[1] = 1
    chain_id: int
    address: str
    block: int
    rpc: str | None = None
    """None in a devnet's folder that holds the chain itself."""
    ipfs: str | None = None
    confirmations: int = 0

    def amended(self, **options: str | int | None) -> Self:
        return self.model_copy(update={k: v for k, v in options.items() if v is not None})

    def require_rpc(self) -> str:
        if self.rpc is None:
            raise ConfigError(f"give the address of a node of chain {self.chain_id} as --rpc")
        return self.rpc
