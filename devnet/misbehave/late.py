"""Works honestly, but joins only after `strength` rounds."""

from devnet.misbehave.cheat import Cheat


class Late(Cheat):
    default_strength = 5

    async def join(self, url: str) -> None:
        """A member takes part from the round after that in which it joins."""
        await self.indexer.until(
            lambda: self.ledger.attempts and self.ledger.round.number >= self.strength
        )
        await super().join(url)
