"""An average that follows what has been happening lately."""

from dataclasses import dataclass


@dataclass
class MovingAverage:
    """Exponentially weighted, and 0 until the first sample."""

    weight: float = 0.25
    value: float = 0.0
    samples: int = 0

    def add(self, sample: float) -> None:
        self.samples += 1
        # A plain mean at first, so that one slow start doesn't linger.
        self.value += max(self.weight, 1 / self.samples) * (sample - self.value)
