"""The public document whose hash the contract holds: what is trained, and by which rules."""

import hashlib
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from incentives.quorum import EVERYONE
from node import legacy
from node.config.choices import SERVER_OPTIMIZERS, is_own
from node.config.settings import Settings
from node.errors import ConfigError, TaskError
from node.learning.aggregation.aggregate import AggregationRule
from node.learning.aggregation.optimizers import Adaptive
from node.learning.model.schema import Schema
from node.learning.tasks.loader import Task, built_in_task, task_files
from node.learning.trees.ensemble import check_room
from p2p.errors import MalformedError

if TYPE_CHECKING:
    from node.learning.model.network import Network

RESTART_COSINE, EARLY_ROUNDS = 0.3, 5
"""Healthy training still turns sharply in its early rounds, so only a reversal counts there."""


class Charter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1, 2, 3, 4] = 4
    files: dict[str, str]
    """The SHA-256 of each of the task's files."""
    seed: int
    """Under which `build_model()` runs, so that frozen weights come out the same everywhere."""
    model: Schema
    frozen_digest: str
    key_digest: str
    settings: Settings
    owner_key: str = Field("", pattern="^([0-9a-f]{64})?$")
    """The X25519 key to which members seal a rotation's secret for the owner."""
    inherited_trees: int = Field(0, ge=0, exclude_if=lambda count: not count)
    """Boosting steps that the first model has from an earlier federation."""

    def encode(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def decode(cls, block: bytes) -> Self:
        try:
            charter = cls.model_validate_json(block)
        except ValidationError as error:
            problem = error.errors()[0]
            raise MalformedError(
                f"cannot read the charter ({'.'.join(map(str, problem['loc']))}: "
                f"{problem['msg']}); a newer fedledger may have written it"
            ) from None
        for choice, key, value, _ in charter.settings.needs:
            if getattr(charter.settings, key) != value:
                raise MalformedError(f"the charter's {choice} does not go with its {key}")
        changes = legacy.settings_changes(charter.version, charter.settings.compression)
        return charter.model_copy(update={"settings": charter.settings.model_copy(update=changes)})

    def check_task(self, folder: Path) -> None:
        if folder == built_in_task(self.files):
            return
        files = task_files(folder)
        for name in sorted({*files, *self.files}):
            if files.get(name) != self.files.get(name):
                state = "differs" if name in self.files else "is not part of it"
                raise TaskError(
                    "this task is not the one whose hash is on the chain: "
                    f"{name!r} {state if name in files else 'is missing'}; "
                    "get an exact copy of the task folder from the owner"
                )

    def check_rounds(self, rounds: int) -> None:
        """That the model has room for so many rounds' trees."""
        if trees := self.settings.trees:
            check_room(self.model.parameters[0].shape[0], self.inherited_trees + rounds * trees)

    @property
    def adaptive(self) -> Adaptive | None:
        chosen = self.settings.server_optimizer
        return None if chosen == "nesterov" else SERVER_OPTIMIZERS.load(chosen)()

    def rule(self, number: int, task: Task | None = None, rounds: int = 0) -> AggregationRule:
        """A model with buffers ends without momentum, which would carry its weights beyond those
        that the members' BatchNorm statistics were measured on. `rounds` is as amended."""
        settings = self.settings
        is_last = number == (rounds or settings.rounds)
        beta = 0.0 if is_last and self.model.buffers else settings.momentum
        own = task if is_own(settings.aggregator) else None
        rule = (settings.aggregator, settings.clip, settings.hostile_share)
        least = RESTART_COSINE if number > EARLY_ROUNDS else 0.0
        return AggregationRule(
            beta,
            *rule,
            self.adaptive,
            own,
            settings.learning_rate,
            restart_below=least if settings.momentum_restart else None,
        )

    def rebuild(self, folder: Path, device: str = "cpu") -> Network:
        """The task's model, checked against the charter. No code runs before its hash is right."""
        from node.learning.model.network import Network

        self.check_task(folder)
        network = Network(Task(built_in_task(self.files) or folder), self.seed, device)
        self._check_model(network.schema, network.frozen_digest())
        return network

    def _check_model(self, schema: Schema, frozen_digest: bytes) -> None:
        cure = "install the owner's versions of torch and of the task's libraries and weights"
        for name in {spec.name for spec in set(schema.tensors) ^ set(self.model.tensors)}:
            raise TaskError(f"the model built here differs from the federation's in {name}; {cure}")
        if frozen_digest.hex() != self.frozen_digest:
            raise TaskError(f"the frozen weights built here are not the federation's; {cure}")


def key_digest(key: bytes) -> str:
    return hashlib.sha256(b"fedledger key" + key).hexdigest()


def contract_rules(settings: Settings, decimals: int) -> dict[str, int]:
    """The settings that the contract enforces, in the order of its `Rules`."""
    reward = to_units(settings.round_reward, decimals, "round_reward")
    return {
        "rounds": settings.rounds,
        "minMembers": settings.min_members,
        "committee": settings.committee,
        "trainers": settings.trainers,
        "usesSelector": settings.uses_selector,
        "paysByWeight": settings.pay == "weight",
        "secureAggregation": settings.secure_aggregation,
        "roundReward": reward,
        "roundFees": int(reward * Fraction(settings.validator_share)),
        "stake": to_units(settings.stake, decimals, "stake"),
        "penalty": to_units(settings.penalty, decimals, "penalty"),
        "submitSeconds": settings.submit_seconds,
        "scoreSeconds": settings.score_seconds,
        "revealSeconds": settings.reveal_seconds,
        "attestSeconds": settings.attest_seconds,
        "idleSeconds": settings.idle_seconds,
        "quorum": round(settings.quorum * EVERYONE),
        "isOpen": settings.open_membership,
        "modelPrice": to_units(settings.model_price, decimals, "model_price"),
    }


def to_units(amount: Decimal, decimals: int, name: str) -> int:
    units = amount.scaleb(decimals)
    if not units.is_finite() or not 0 <= units < 2**95:
        raise ConfigError(f"{name} = {amount} is out of range")
    if units != units.to_integral_value():
        raise ConfigError(f"{name} = {amount} is finer than the {decimals} decimals there are")
    return int(units)
