"""A numeric column's centre and spread, its codes for "not measured", and its unit."""

import math
import os
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from node.learning.table.numbers import Values
from node.learning.table.sheet import heading_key

TRUST_VARIABLE = "FEDLEDGER_TRUSTED_COLUMNS"
ENOUGH = 10
"""Values from which a column's spread means something."""
NINES = (-9, 99, -99, 999, -999, 9999, -9999, 99999, -99999)
OUTLYING = 8
"""Deviations from the mean beyond which one of the `NINES` is a code."""
SMALL_FACTOR, LARGE_FACTOR, HUGE_FACTOR = 1.9, 8, 80
MAX_GRADE = 20
"""Whole numbers up to this are stages, scores or counts, rather than measurements."""
_AGE = re.compile(r"\b(age|âge|alter|edad|idade|età|leeftijd|ålder|wiek)\b")


class Scale(NamedTuple):
    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Values) -> Self:
        """The few most extreme values are pulled in, so that neither figure shows any one."""
        cut = min(len(values) // 20 + 1, 5, (len(values) - 1) // 2)
        low, high = np.partition(values, (cut, -1 - cut))[[cut, -1 - cut]]
        if low == high:
            return cls(float(low), 0.0)
        inner = values.clip(low, high)
        return cls(float(inner.mean()), float(inner.std()))

    def are_codes(self, values: Values) -> np.ndarray:
        return np.isin(values, NINES) & (np.abs(values - self.mean) > OUTLYING * self.deviation)

    @property
    def log_spread(self) -> float:
        """The deviation of the values' logarithm, were that normal."""
        return math.sqrt(math.log1p((self.deviation / self.mean) ** 2))


def never_reaches_zero(values: Values) -> bool:
    """Whether the measurements stay well above 0, as weights do and counts do not."""
    positive = np.sort(values[values > 0][:100_000])
    steps = np.diff(np.unique(positive))
    if len(steps) < ENOUGH or len(np.unique(values[values < 0][:100_000])) > 2:
        return False
    lowest, quartile = positive[len(positive) // 50], positive[len(positive) // 4]
    return bool(lowest > max(5 * steps.min(), quartile - lowest))


def in_another_unit(expected: Mapping[str, Scale], found: Mapping[str, Values]) -> list[str]:
    """The columns that look multiplied by a factor, rather than drawn from other people.

    A unit moves one column's mean and spread together. Other people move many columns, and ages,
    stages and counts most of all, so a small factor counts only where none of that explains it.
    """
    known = {name: values[~np.isnan(values)] for name, values in found.items()}
    scales = {name: Scale.of(values) for name, values in known.items() if len(values)}
    factors = {name: _factor(expected[name], scales[name], len(known[name])) for name in scales}
    shifts = [
        abs(scale.mean - expected[name].mean) > expected[name].deviation
        for name, scale in scales.items()
        if factors[name] < SMALL_FACTOR
    ]
    other_people = sum(shifts) >= max(2, len(shifts) / 3)
    trusted = {heading_key(name) for name in os.environ.get(TRUST_VARIABLE, "").split(",")}

    def least_factor(name: str) -> float:
        is_small = max(abs(expected[name].mean), np.abs(known[name]).max()) <= MAX_GRADE
        is_grade = is_small and not (known[name] % 1).any()
        has_no_unit = is_grade or _AGE.search(heading_key(name))
        return LARGE_FACTOR if other_people or has_no_unit else SMALL_FACTOR

    return [
        name
        for name, factor in factors.items()
        if heading_key(name) not in trusted and factor > 1 and factor >= least_factor(name)
    ]


def _factor(expected: Scale, found: Scale, count: int) -> float:
    """By which the two differ, if that sets them clearly apart; otherwise 1."""
    low, high = sorted((expected, found))
    if 0 < low.mean < min(low.deviation, 2) and high.mean < HUGE_FACTOR * low.mean:
        return 1.0  # A count or a duration that is mostly 0 at one site says little of its unit.
    width = max(expected.deviation, abs(expected.mean) / 2)
    if (
        count >= ENOUGH
        and abs(found.mean - expected.mean) > 20 * width
        and found.deviation < abs(found.mean)
    ):
        return math.inf
    if not expected.mean * found.mean > 0:
        return 1.0
    ratio = found.mean / expected.mean
    distance = abs(math.log(ratio))
    if count < ENOUGH:
        is_apart = distance > max(4 * expected.log_spread, math.log(1.5 * LARGE_FACTOR))
    else:
        scales_spread = 0.4 < found.deviation / expected.deviation / ratio < 2.5
        is_apart = scales_spread and distance > 2 * max(expected.log_spread, found.log_spread)
    return math.exp(distance) if is_apart else 1.0
