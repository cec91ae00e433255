"""One change: the windows in which a series has lain outside its band on the same side."""

from bisect import bisect_left
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from dq_dagster.model.level import Departure
from dq_dagster.monitoring.detectors.timeline import Floats

#: A change is lasting from this many windows on. Its size is the median of that many.
LASTING = 3
#: Once it is over, a change that lasted this many windows still teaches nothing. Shorter ones count as spikes,
#: from which the detector learns how far a series strays now and then.
_TOO_LONG_FOR_A_SPIKE = 7
#: Values are taken to vary in proportion to their level if this share of them has that level's sign.
_ONE_SIGNED = 0.9


@dataclass(frozen=True)
class Step:
    """The way from an old level to a new one."""

    factor: float = 1.0
    offset: float = 0.0

    def apply(self, values: Floats) -> Floats:
        return values * self.factor + self.offset

    def halfway_from(self, old: float) -> float:
        return float(old * self.factor**0.5 + self.offset / 2)


@dataclass(eq=False)
class Change:
    series: int
    #: The window before it was never judged, so the change may be older than it looks.
    may_be_older: bool
    #: Oldest first, each window with its departure. They go back no further than the history that was read.
    windows: list[int] = field(default_factory=list)
    departures: list[Departure] = field(default_factory=list)
    #: Those of the windows that a person called expected, and whether they called the change a new level.
    expected_windows: list[int] = field(default_factory=list)
    is_called_new_level: bool = False
    #: Windows in a row in which the series has been back inside its band.
    windows_back: int = 0
    is_over: bool = False
    #: Its level is now the only normal one. An accepted change also counts as over.
    is_accepted: bool = False

    @property
    def latest(self) -> Departure:
        return self.departures[-1]

    @property
    def is_lasting(self) -> bool:
        return self.latest.number >= LASTING

    @property
    def is_on_trial(self) -> bool:
        """Whether a person called it a new level after only one window. The next window shows whether it is one."""
        return self.is_called_new_level and self.latest.number == 1

    @property
    def has_a_level(self) -> bool:
        """Whether it goes on, and enough is known to hold a window to its new level."""
        return not self.is_over and (self.is_lasting or self.is_on_trial)

    @property
    def is_held(self) -> bool:
        """Whether the detector is kept from learning any of its windows."""
        if self.is_over:
            return not self.is_accepted and self.latest.number >= _TOO_LONG_FOR_A_SPIKE
        return self.latest.number > 1 or self.may_be_older

    def step(self, history: Floats, oldest: int, *, is_additive: bool) -> Step:
        """The size of the change, from its first windows since `oldest`. `history` is at the old level."""
        first = self.departures[bisect_left(self.windows, oldest) :][:LASTING]
        known, level = history[~np.isnan(history)], first[0].expected
        is_proportional = (
            not is_additive
            and all(departure.value * departure.expected > 0 for departure in first)
            and (known * level >= 0).sum() >= _ONE_SIGNED * len(known)
        )
        if is_proportional:
            return Step(factor=median(departure.value / departure.expected for departure in first))
        return Step(offset=median(departure.value - departure.expected for departure in first))
