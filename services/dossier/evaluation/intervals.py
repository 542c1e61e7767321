"""Estimates with 95% confidence intervals, over questions."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

_RESAMPLES = 1_000
_Z = 1.96


class Estimate(BaseModel):
    value: float
    low: float
    high: float
    questions: int


def mean(values: Sequence[float]) -> Estimate:
    return _bootstrap(values, lambda samples: samples.mean(axis=-1))


def p95(values: Sequence[float]) -> Estimate:
    return _bootstrap(values, lambda samples: np.percentile(samples, 95, axis=-1))


def share(values: Sequence[float]) -> Estimate:
    """The mean of scores from 0 to 1. Where each is 0 or 1, Wilson's interval: resampling ten of ten shows no doubt."""
    if not set(values) <= {0, 1}:
        return mean(values)
    count, rate = len(values), sum(values) / len(values)
    centre = (count * rate + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(count * rate * (1 - rate) + _Z**2 / 4) / (count + _Z**2)
    low, high = (centre - margin if rate > 0 else 0), (centre + margin if rate < 1 else 1)
    return Estimate(value=rate, low=low, high=high, questions=count)


def _bootstrap(values: Sequence[float], statistic: Callable[[Any], Any]) -> Estimate:
    data = np.asarray(values, dtype=float)
    # Seeded, so that the same scores give the same report.
    chance = np.random.default_rng(0)
    resampled = [statistic(chance.choice(data, (_RESAMPLES // 10, len(data)))) for _ in range(10)]
    low, high = np.percentile(resampled, [2.5, 97.5])
    return Estimate(value=statistic(data), low=low, high=high, questions=len(data))
