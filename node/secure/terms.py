"""The terms of one attempt's sum, which every member reads off the chain alike."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from incentives.scores import Refusal
from incentives.settlement import NEUTRAL, Standing, trusted_weight
from node.chain.ledger import Ledger
from node.chain.records import OUTSIDER_REPUTATION, Round
from node.learning.aggregation.weighted_sum import weighted_median
from node.learning.model.schema import Schema
from node.secure.sections import Declared, Section, size_of
from node.secure.sharing import is_usable
from node.secure.totals import Shape

MIN_AUTHORS = 3
"""Of two, each could work out the other's update. A charter with `min_members = 2` accepts that."""
ROUNDING = 1.05
"""A norm can be this many times the one that was declared."""
RADIUS_UNITS = 2.0**30
"""The norm, as integers, of a section at the full radius and with all of the weight."""


class Clipping(NamedTuple):
    ceiling: float
    """Of the radius."""
    reach: float = 0.0
    """A longer update enters the sum whole if, times its share, it has at most this many radii. Its
    harm then counts in full, and its gain as if it had been clipped."""


@dataclass(frozen=True)
class Terms:
    holders: dict[int, bytes]
    """The validators among whom each update is shared, with their public keys."""
    shares: dict[int, float]
    """The authors who may enter the sum, with their shares of the weight."""
    lengths: dict[int, float]
    """Of their clipped changes, as declared, over the radius."""
    refused: dict[int, Refusal]
    counted: frozenset[int]
    """The authors who have more than an outsider's weight."""
    least_authors: int
    sections: dict[Section, slice]
    radii: dict[Section, float]
    shape: Shape
    is_retry: bool
    is_clipped: bool
    reaches: dict[int, float]
    """How many radii each author's change may have."""

    @property
    def totals(self) -> slice:
        """They follow the sections."""
        start = max((section.stop for section in self.sections.values()), default=0)
        return slice(start, start + self.shape.words)

    @property
    def size(self) -> int:
        return int(self.totals.stop)

    def reach(self, author: int, section: Section) -> float:
        return self.reaches[author] if section is Section.CHANGE else 1.0

    def unit(self, author: int, section: Section = Section.CHANGE) -> float:
        """The norm of this author's integers in a section that is as long as it may be."""
        return self.shares[author] * RADIUS_UNITS * self.reach(author, section)

    def first_holder(self, author: int) -> int:
        """Who fetches this author's masked vector."""
        return list(self.holders)[author % len(self.holders)]


def sum_name(round_: Round) -> str:
    """Attempts with the same name must sum the very same integers, or two sums would differ by
    an update. From the second void attempt on, everyone trains anew."""
    return f"{round_.number} {round_.base.cid} {max(round_.voids - 1, 0)}"


def least_authors(ledger: Ledger) -> int:
    return min(MIN_AUTHORS, ledger.rules["minMembers"])


def weights_in_sum(
    standings: Mapping[int, Standing], by_weight: bool, least: int
) -> tuple[dict[int, int], set[int]]:
    """Also returns those who have more than an outsider's. Where they would be too few, outsiders
    stay in the sum, unpaid."""
    if by_weight:
        return {member: one.weight for member, one in standings.items()}, {*standings}
    counted = {member for member, one in standings.items() if one.reputation}
    weights = {m: trusted_weight(one, OUTSIDER_REPUTATION) for m, one in standings.items()}
    if len(counted) >= least:
        return weights, counted
    outsiders = {m: one.weight * NEUTRAL for m, one in standings.items() if m not in counted}
    return weights | outsiders, {*standings}


def terms_of(ledger: Ledger, round_: Round, schema: Schema, clipping: Clipping) -> Terms:
    least, earlier = least_authors(ledger), [*_earlier(ledger, round_)]
    tries = [one for one in earlier if sum_name(one) == sum_name(round_)]
    first = next((one for one in reversed(tries) if len(_moving(one)) >= least), round_)
    moving = _moving(round_)
    declared = moving if first is round_ else _moving(first)
    standings = {author: first.updates.standings[author] for author in declared}
    weights, counted = weights_in_sum(standings, first.by_weight, least)
    weights = first.updates.discounted(weights)

    def median(index: int) -> float:
        pairs = [(numbers[:4][index], weights[author]) for author, numbers in declared.items()]
        return weighted_median(pairs) if pairs else 0.0

    sections, radii, size = {}, {}, 0
    for section in Section:
        if (radius := median(section)) and size_of(schema, section):
            radii[section] = min(radius, clipping.ceiling) if section is Section.CHANGE else radius
            sections[section] = slice(size, size := size + size_of(schema, section))
    shapes = Counter[Shape]()
    for author, numbers in declared.items():
        shapes[numbers.shape] += weights[author]
    refused = dict.fromkeys(round_.manifests.keys() - moving.keys(), Refusal.STALE)
    for void in (one for one in earlier if one.void):
        refused |= {a: found for a, found in void.findings.items() if found is Refusal.TOO_LONG}
    total, authors = sum(weights.values()), round_.manifests.keys() - refused.keys()

    def reach(author: int) -> float:
        length = ROUNDING * declared[author].change / radii[Section.CHANGE]
        return max(1.0, min(length, clipping.reach * total / weights[author]))

    return Terms(
        _holders(round_, ledger.rules["committee"]),
        {author: weight / total for author, weight in weights.items() if author in authors},
        {a: min(one.change / radii[Section.CHANGE], 1.0) for a, one in declared.items()},
        refused,
        frozenset(counted),
        least,
        sections,
        radii,
        max(sorted(shapes), key=shapes.__getitem__, default=Shape()),
        is_retry=bool(tries),
        is_clipped=not clipping.reach,
        reaches={author: reach(author) for author in declared},
    )


def _earlier(ledger: Ledger, round_: Round) -> Iterator[Round]:
    """The latest first."""
    attempts = (ledger.attempts[index] for index in reversed(range(round_.attempt - 1)))
    return takewhile(lambda one: one.number == round_.number, attempts)


def _moving(round_: Round) -> dict[int, Declared]:
    declared = {
        author: Declared.decode(round_.manifests[author].digest) for author in round_.authors
    }
    return {author: numbers for author, numbers in declared.items() if numbers.change}


def _holders(round_: Round, size: int) -> dict[int, bytes]:
    """All of a first committee. A final one, which a majority can settle, passes over those who
    are barred or did not submit, but never so many that the rest are no majority of it."""
    keys = {member: key for member, key in round_.share_keys.items() if is_usable(key)}
    if not round_.is_final:
        return keys
    absent = {*round_.updates.trainers} - round_.manifests.keys()
    queue = sorted(keys, key=lambda one: (one in absent, round_.barred.get(one, 0)))
    ready = sum(one not in absent and one not in round_.barred for one in queue)
    count = min(max(ready, len(round_.committee) // 2 + 1), size)
    return {member: keys[member] for member in queue[:count]}
