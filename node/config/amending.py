"""The settings that members can change by a vote: those that only their own training uses."""

import json
import logging
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from node.config.settings import Settings
from node.errors import ConfigError

log = logging.getLogger(__name__)

RATES = ("learning_rate", "learning_rate_decay")
AMENDABLE = (*RATES, "epochs", "batch_size", "gradient_clip", "optimizer")
MAX_BYTES = 1000


def changed(settings: Settings, changes: Mapping[str, object]) -> Settings:
    """Under differential privacy, the other settings are part of each member's account."""
    allowed = RATES if settings.epsilon else AMENDABLE
    if others := changes.keys() - {*allowed}:
        raise ConfigError(
            f"a vote can change {', '.join(allowed)}, but not {min(others)!r}; "
            "start a new federation --from this one"
        )
    try:
        new = Settings.model_validate(dict(settings) | dict(changes))
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"setting {problem['loc'][0]}: {problem['msg']}") from None
    for choice, key, value, reason in new.needs:
        if getattr(new, key) != value:
            raise ConfigError(f"{choice} needs {key} = {json.dumps(value)}, because {reason}")
    return new


def decode_changes(data: bytes) -> dict[str, object]:
    """Empty unless it is a short JSON object."""
    try:
        found = json.loads(data) if len(data) <= MAX_BYTES else None
    except ValueError:
        found = None
    return found if isinstance(found, dict) else {}


def amended(settings: Settings, enacted: Sequence[bytes], rounds: int) -> Settings:
    """What the contract cannot check is passed over if it is wrong. A privacy budget stays spread
    over the first number of rounds."""
    for data in enacted:
        try:
            settings = changed(settings, decode_changes(data))
        except ConfigError as error:
            log.warning("passing over an amendment: %s", error)
    return settings if settings.epsilon else settings.model_copy(update={"rounds": rounds})
