"""Ways for a devnet peer to misbehave. Each stands in for the peer's learner."""

from node.errors import ConfigError

BEHAVIOURS = {
    "sign-flip": "devnet.misbehave.sign_flip:SignFlip",
    "label-flip": "devnet.misbehave.label_flip:LabelFlip",
    "free-ride": "devnet.misbehave.free_ride:FreeRide",
    "crash": "devnet.misbehave.crash:Crash",
    "honest": "node.learning.learner:Learner",
}


def assign(text: str, peers: int) -> list[str]:
    """Each peer's behaviour, from `sign-flip=2,crash=1`. The last peers misbehave."""
    chosen: list[str] = []
    for item in filter(str.strip, text.split(",")):
        name, given, count = (part.strip() for part in item.lower().partition("="))
        name = name.replace("_", "-")
        if name not in BEHAVIOURS:
            known = ", ".join(sorted(BEHAVIOURS.keys() - {"honest"}))
            raise ConfigError(f"--misbehave {name!r} is unknown; choose from {known}")
        if given and not count.isdecimal():
            raise ConfigError(f"--misbehave {item.strip()!r}: give a count, like {name}=2")
        if len(chosen) + int(count or 1) > peers:
            raise ConfigError(f"--misbehave names more peers than the {peers} there are")
        chosen += [name] * int(count or 1)
    if peers - chosen.count("crash") < 2:
        raise ConfigError("--misbehave leaves fewer than two peers running, too few for a round")
    return ["honest"] * (peers - len(chosen)) + chosen
