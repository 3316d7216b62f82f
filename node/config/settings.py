"""The keys of `fedledger.toml`. They are pinned in the charter when a federation is created."""

import difflib
import json
import tomllib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationError,
    model_validator,
)

from node.config.choices import (
    AGGREGATORS,
    COMPRESSIONS,
    CONTRIBUTION_METRICS,
    METHODS,
    SELECTORS,
    SERVER_OPTIMIZERS,
    split,
)
from node.errors import ConfigError

FILE_NAME = "fedledger.toml"
MAX_MEMBERS = 1024
MAX_WEIGHT = 1_000_000
MAX_EXACT_UPDATES = 12
PAID_FLOOR = 0.2
"""The default under selectors that go by declarations, since only the floor's rounds are paid."""
_YEAR = 365 * 86400

Screen = Literal["stale", "twin", "memorised", "foreign"]
PRESETS: dict[str, dict[str, object]] = {
    "fedavg": {
        "pay": "weight",
        "screens": (),
        "clip": False,
        "momentum": 0,
        "label_prior": False,
    },
}

_UNSCORED = (
    {"pay": "weight", "screens": ()},
    "validators lack the layers that an update is fitted to",
)
NEEDS: dict[str, tuple[Mapping[str, object], str]] = {
    "scaffold": (
        {
            "momentum": 0,
            "clip": False,
            "pay": "weight",
            "trainers": 0,
            "optimizer": "sgd",
            "quorum": 1,
        }
        | {"aggregator": "mean", "server_optimizer": "nesterov", "learning_rate_decay": 0},
        "members read the control variate off the last step, as everyone's mean SGD progress",
    ),
    "fedrep": _UNSCORED,
    "fedbn": _UNSCORED,
    "ifca": (
        {"pay": "weight", "screens": (), "secure_aggregation": False},
        "validators cannot score a model that is not their own, and a sum would not hide a member "
        "that is alone with its model",
    ),
    "feddyn": (
        {"momentum_restart": False, "server_optimizer": "nesterov", "trainers": 0, "quorum": 1},
        "the momentum must stay the sum of all members' changes",
    ),
    "secure_aggregation": (
        {"aggregator": "mean", "contribution": "path-integral", "clip": True}
        | {"compression": "int16"},
        "validators get only the sum of the clipped updates",
    ),
    "trees": (
        {"secure_aggregation": True, "methods": (), "epsilon": 0, "label_prior": False}
        | {"screens": (), "server_optimizer": "nesterov", "momentum": 0, "quorum": 1},
        "members grow them together from secure sums",
    ),
    "epsilon": ({"label_prior": False, "methods": ()}, "they use private data outside DP-SGD"),
}
"""Settings that a choice implies, and why. A user's own value to the contrary is refused."""


def _listed(value: object) -> object:
    return [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: int = Field(1, ge=1)
    batch_size: int = Field(64, ge=1)
    learning_rate: float = Field(0.05, gt=0)
    learning_rate_decay: float = Field(0.0, ge=0, lt=1)
    gradient_clip: float = Field(0.0, ge=0)
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    label_prior: bool = True
    binary_floats: bool = True
    class_shares: tuple[PositiveFloat, ...] = ()
    momentum: float = Field(0.6, ge=0, le=1)
    momentum_restart: bool = True
    holdout_share: float = Field(0.1, gt=0, le=0.5)
    holdout_limit: int = Field(512, ge=1)
    eval_batch_size: int = Field(256, ge=1)

    trees: int = Field(0, ge=0, le=1000)
    subsample: float = Field(0.8, gt=0, le=1)
    reg_lambda: float = Field(1.0, gt=0, le=1e9)
    min_child_weight: float = Field(1.0, ge=0, le=1e9)
    min_split_loss: float = Field(0.0, ge=0, le=1e9)

    methods: Annotated[
        tuple[Annotated[str, AfterValidator(METHODS.check)], ...], BeforeValidator(_listed)
    ] = ()
    compression: Annotated[str, AfterValidator(COMPRESSIONS.check)] = "int16"
    epsilon: float = Field(0.0, ge=0)
    delta: float = Field(1e-5, gt=0, lt=1)
    max_grad_norm: float = Field(1.0, gt=0)

    secure_aggregation: bool = False
    """As charters before version 4 mean it. `load_settings` turns it on wherever it can be."""
    aggregator: Annotated[str, AfterValidator(AGGREGATORS.check)] = "mean"
    server_optimizer: Annotated[str, AfterValidator(SERVER_OPTIMIZERS.check)] = "nesterov"
    contribution: Annotated[str, AfterValidator(CONTRIBUTION_METRICS.check)] = "path-integral"
    hostile_share: float = Field(0.2, ge=0, lt=0.5)
    clip: bool = True
    screens: tuple[Screen, ...] = get_args(Screen)
    memory: int = Field(10, ge=1, le=512)
    pay: Literal["shapley", "weight"] = "shapley"

    rounds: int = Field(10, ge=1, le=1_000_000)
    min_members: int = Field(4, ge=2, le=MAX_MEMBERS)
    trainers: int = Field(0, ge=0, le=MAX_MEMBERS)
    quorum: float = Field(1.0, ge=0.01, le=1)
    selector: Annotated[str, AfterValidator(SELECTORS.check)] = "random"
    participation_floor: float = Field(0.0, ge=0, le=1)
    committee: int = Field(5, ge=3, le=15)
    round_reward: Decimal = Field(Decimal(1000), gt=0)
    validator_share: Decimal = Field(Decimal("0.03"), ge=0, le=Decimal("0.5"))
    stake: Decimal = Field(Decimal(3000), gt=0)
    penalty: Decimal = Field(Decimal(1500), gt=0)
    open_membership: bool = False
    model_price: Decimal = Field(Decimal(0), ge=0)

    submit_seconds: int = Field(3600, ge=1, le=_YEAR)
    score_seconds: int = Field(1800, ge=1, le=_YEAR)
    reveal_seconds: int = Field(1800, ge=1, le=_YEAR)
    attest_seconds: int = Field(1800, ge=1, le=_YEAR)
    idle_seconds: int = Field(7 * 86400, ge=1, le=10 * _YEAR)
    fetch_seconds: float = Field(30, gt=0)

    @property
    def needs(self) -> list[tuple[str, str, object, str]]:
        """Each choice that implies a setting, with that key, its value and the reason."""
        chosen = [split(method)[0] for method in self.methods] + ["epsilon"] * (self.epsilon > 0)
        chosen += ["trees"] * (self.trees > 0)
        chosen += ["secure_aggregation"] * (self.secure_aggregation or self.trees > 0)
        return [
            (choice, key, value, NEEDS[choice][1])
            for choice in chosen
            if choice in NEEDS
            for key, value in NEEDS[choice][0].items()
        ]

    @property
    def has_too_few_trainers(self) -> bool:
        """For a sum to hide each one's update."""
        return 0 < self.trainers < min(3, self.min_members)

    @property
    def open_because(self) -> str | None:
        """The first setting that rules secure aggregation out."""
        needed = NEEDS["secure_aggregation"][0]
        others = (key for key, value in needed.items() if getattr(self, key) != value)
        return next(others, "trainers" if self.has_too_few_trainers else None)

    def rate_in(self, round: int) -> float:
        progress = min((round - 1) / max(self.rounds - 1, 1), 1)
        return self.learning_rate * (1 - self.learning_rate_decay * progress)

    @property
    def uses_selector(self) -> bool:
        """Whether validators name the trainers, in place of the contract's draw."""
        return self.selector != "random" or self.participation_floor > 0

    @property
    def selects_by_declarations(self) -> bool:
        return self.selector not in ("random", "reputation")

    @property
    def declares(self) -> bool:
        return self.selects_by_declarations or self._weighs_by_declarations

    @property
    def declared(self) -> Literal["loss", "gap", "signs"]:
        """What members declare beside their speed."""
        if split(self.aggregator)[0] == "fairfed":
            return "gap"
        return "signs" if split(self.selector)[0] == "divfl" else "loss"

    @property
    def _weighs_by_declarations(self) -> bool:
        return split(self.aggregator)[0] in ("q-ffl", "afl", "fairfed")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.uses_selector and not self.trainers:
            raise ValueError(
                "a selector or participation_floor needs trainers: how many train a round"
            )
        if (
            self.declared != "loss"
            and self._weighs_by_declarations
            and self.selects_by_declarations
        ):
            raise ValueError(f"{self.aggregator} and {self.selector} need different declarations")
        if self.momentum == 1 and "feddyn" not in (split(method)[0] for method in self.methods):
            raise ValueError("momentum must be below 1, except under feddyn")
        if self.quorum < 1 and self.trainers:
            raise ValueError("a quorum needs all members to train; drop trainers")
        if self.open_membership and self.model_price:
            raise ValueError("open_membership rules out model_price: anyone can read the models")
        if self.trees and (self.declares or self.learning_rate > 1):
            raise ValueError("trees need a learning_rate of at most 1, and no declarations")
        if self.epsilon and self.declares:
            chosen = self.selector if self.selects_by_declarations else self.aggregator
            raise ValueError(
                f"epsilon rules out {chosen}, for which members publish their loss and speed"
            )
        if self.secure_aggregation and self.has_too_few_trainers:
            raise ValueError("secure_aggregation needs at least 3 trainers to hide each update")
        if not self.round_reward < self.penalty <= self.stake:
            raise ValueError(
                "round_reward < penalty <= stake must hold, so that withholding a part of "
                "the seed costs more than a round pays"
            )
        if self.contribution == "exact" and (self.trainers or self.min_members) > MAX_EXACT_UPDATES:
            raise ValueError(
                f"exact contributions double in cost with each update, so at most "
                f"{MAX_EXACT_UPDATES} may train a round; set trainers"
            )
        longest = (
            self.submit_seconds + self.score_seconds + self.reveal_seconds + self.attest_seconds
        )
        if self.idle_seconds <= longest:
            raise ValueError(f"idle_seconds must exceed a round's four deadlines ({longest} s)")
        return self


def shares_of(counts: Sequence[int]) -> tuple[float, ...]:
    """A value for `class_shares`: never zero, and rounded, since the charter is public."""
    total = sum(counts) + len(counts)
    return tuple(float(f"{(count + 1) / total:.2g}") for count in counts)


def load_settings(folder: Path, overrides: Mapping[str, object], secure: bool = True) -> Settings:
    """`secure` is the default of `secure_aggregation`."""
    path = folder / FILE_NAME
    try:
        stored = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (ValueError, OSError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
    try:
        return _with_needs(_expanded(stored) | _expanded(overrides), secure)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        if not problem["loc"]:
            raise ConfigError(cause) from None
        key = str(problem["loc"][0])
        place = "" if key in overrides else f" in {path}"
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(key.lower(), Settings.model_fields, 1)
            hint = f"did you mean {close[0]}?" if close else "docs/settings.md lists them"
            raise ConfigError(f"unknown setting {key!r}{place}; {hint}") from None
        raise ConfigError(f"setting {key} = {problem['input']}{place}: {cause}") from None


def _with_needs(given: dict[str, object], secure: bool) -> Settings:
    asked = Settings.model_validate(given)
    implied: dict[str, object] = {}
    for choice, key, value, reason in asked.needs:
        if (key in given and getattr(asked, key) != value) or implied.get(key, value) != value:
            wanted = json.dumps(value)
            raise ConfigError(f"{choice} needs {key} = {wanted}, because {reason}")
        implied[key] = value
    floor = {"participation_floor": PAID_FLOOR} if asked.selects_by_declarations else {}
    chosen = Settings.model_validate(floor | given | implied)
    if "secure_aggregation" in given | implied:
        return chosen
    return chosen.model_copy(update={"secure_aggregation": secure and not chosen.open_because})


def _expanded(given: Mapping[str, object]) -> dict[str, object]:
    """With its preset's values, where it gives none of its own."""
    own = dict(given)
    if (name := own.pop("preset", None)) is None:
        return own
    if str(name).lower() not in PRESETS:
        raise ConfigError(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[str(name).lower()] | own
