"""Finding the few candidates in which a deviation lies. It is pure arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dq_dagster.explaining.cells import Candidates, Label, Mask, OneSet, Segments, Summand, Tally
from dq_dagster.explaining.contrast import Contrast

MOST_CAUSES = 3
#: The evidence that a candidate needs, beyond what the best of its rivals would have by chance.
_LEAST_EVIDENCE = 6.0
#: The blamed rows must be hit this many times harder than the others.
_LEAST_CONCENTRATION = 3.0
#: Unless the other rows are as usual, the blamed ones must have this much of the deviation.
_LEAST_SHARE = 0.5
#: With this much evidence, a segment that has no rows left is named whatever the other rows did.
_EVIDENCE_OF_A_STOP = 25.0
#: A further cause must have this much of the first one's excess.
_LEAST_FURTHER_SHARE = 0.25
#: A condition is not named if the rows that it would leave out have this much of the others' lift.
_LIFT_THAT_WIDENS = 1 / 3
#: Nor is it named if the segment without it has this much of the gain.
_GAIN_THAT_WIDENS = 0.98


@dataclass(frozen=True)
class Blame:
    candidate: int
    #: Its cells, less those of the candidates that were blamed before it.
    cells: Mask
    #: Of those cells with the ones that are left.
    contrast: Contrast

    @property
    def excess(self) -> float:
        return float(self.contrast.excess[0])


@dataclass(frozen=True)
class Suspect:
    where: Mapping[str, str | None]
    #: The part of all hits that are in the segment.
    share: float
    #: How many hits that is.
    value: float


def find_concentrations(
    columns: Sequence[str], labels: Sequence[Sequence[Label]], rows: Sequence[int], hits: Sequence[int]
) -> list[Suspect]:
    """Find the segments in which some marked rows lie, such as the changed rows of a diff.

    Args:
        columns: The columns by which the rows are grouped into cells. Of two twins the earlier is named.
        labels: Each cell's value in each column.
        rows: How many rows each cell has.
        hits: How many of those are marked.

    Returns:
        Separate segments, best first. There is none if the hits are spread as the rows are.

    Example:
        >>> find_concentrations(["country"], [("DE",), ("NZ",)], rows=[900, 100], hits=[0, 40])
        [Suspect(where={'country': 'NZ'}, share=1.0, value=40.0)]
    """
    if not columns or not any(hits):
        return []
    segments, amounts = Segments(columns, labels), np.array([hits], dtype=float)
    blamed = search(Tally(Summand.EVENTS, amounts, np.array([rows], dtype=float), amounts), segments, 1)
    return [Suspect(segments.where(each.candidate), each.excess / sum(hits), each.excess) for each in blamed]


def search(tally: Tally, candidates: Candidates, direction: int) -> list[Blame]:
    """The candidates that account for the last window's deviation, best first, or none if it is not concentrated.

    `direction` is 1 to explain an excess, -1 for a shortfall, and 0 for either.
    """
    if not len(candidates.costs):
        return []
    if not direction and tally.summand is Summand.ROWS:
        # A burst of rows is common enough, so one is blamed only if nothing is missing and the total is up.
        is_up = tally.amounts[-1].sum() > np.median(tally.amounts.sum(axis=1))
        return search(tally, candidates, -1) or (search(tally, candidates, 1) if is_up else [])
    whole = Contrast(tally, candidates)
    found = _pick(whole, tally, candidates, direction)
    blamed = _blame(found, tally, candidates)
    if len(found) < 2 or len(blamed) == 1:
        return blamed
    # The best single segment can straddle two faults that are simply two values of one column.
    rivals = [
        _blame(_pick(whole, tally, candidates, direction, f), tally, candidates)
        for f in candidates.plain_families
    ]
    return max(
        [blamed, *rivals], key=lambda rival: _score(rival, tally, candidates, whole.typical_dispersion)
    )


def _pick(
    whole: Contrast, tally: Tally, candidates: Candidates, direction: int, family: int | None = None
) -> list[int]:
    """The best candidate, then the best among the rows that are left, and so on."""
    found: list[int] = []
    left = whole
    while (best := _find_best(left, candidates, direction, family)) is not None:
        found.append(best)
        if len(found) == MOST_CAUSES:
            break
        direction = int(np.sign(left.excess[best]))
        left = Contrast(tally.without(_cells_of(found, tally, candidates)), candidates)
    return found


def _score(blamed: Sequence[Blame], tally: Tally, candidates: Candidates, dispersion: float) -> float:
    found = [each.candidate for each in blamed]
    gain = Contrast(tally, OneSet(_cells_of(found, tally, candidates))).gain[0]
    return float(gain - dispersion * candidates.costs[found].sum())


def _find_best(contrast: Contrast, candidates: Candidates, direction: int, family: int | None) -> int | None:
    is_eligible = (
        (contrast.evidence > candidates.costs + _LEAST_EVIDENCE)
        & (contrast.concentration > 1)
        & (contrast.excess * direction >= 0)
        & ((candidates.families == family) | (family is None))
    )
    if not is_eligible.any():
        return None
    scores = contrast.gain - contrast.typical_dispersion * candidates.costs
    return int(np.where(is_eligible, scores, -np.inf).argmax())


def _widen(candidate: int, tally: Tally, candidates: Candidates, found: Mask) -> int:
    """Drop each condition that adds next to nothing, or only tells rows that were hit hard from rows that were hit."""
    cells, weights = candidates.cells_of(candidate), tally.weights.sum(axis=0)
    narrow = Contrast(tally, OneSet(cells))
    lift = narrow.lift[0]
    gains = {}
    for wider in candidates.wider_than(candidate):
        whole = candidates.cells_of(wider)
        added = whole & ~cells
        # A further cause that is a small part of the added rows says nothing of the rest of them.
        set_aside = found if weights[added & found].sum() < weights[added].sum() / 2 else found & ~added
        others = Contrast(tally.without(set_aside | cells), OneSet(added))
        are_hit = others.gain[0] > _LEAST_EVIDENCE and others.lift[0] * lift >= _LIFT_THAT_WIDENS * lift**2
        gain = Contrast(tally, OneSet(whole)).gain[0]
        if are_hit or gain >= _GAIN_THAT_WIDENS * narrow.gain[0]:
            gains[wider] = gain
    return _widen(max(gains, key=gains.__getitem__), tally, candidates, found) if gains else candidate


def _blame(found: Sequence[int], tally: Tally, candidates: Candidates) -> list[Blame]:
    """Those that account for the deviation, the largest first. One that adds little to the others is left out."""
    blamed: list[Blame] = []
    widened = [_widen(each, tally, candidates, _cells_of(found, tally, candidates)) for each in found]
    sizes = {each: abs(Contrast(tally, OneSet(candidates.cells_of(each))).excess[0]) for each in widened}
    for candidate in sorted(sizes, key=sizes.__getitem__, reverse=True):
        taken = _cells_of([each.candidate for each in blamed], tally, candidates)
        cells = candidates.cells_of(candidate) & ~taken
        blame = Blame(candidate, cells, Contrast(tally.without(taken), OneSet(cells)))
        if not blamed or blame.excess * blamed[0].excess >= _LEAST_FURTHER_SHARE * blamed[0].excess ** 2:
            blamed.append(blame)
    while blamed and not _accounts_for_deviation(blamed):
        blamed.pop()
    return blamed


def _accounts_for_deviation(blamed: Sequence[Blame]) -> bool:
    """Whether the last of the blamed is hit far harder than the rows that are left, and little is left to explain."""
    last, explained = blamed[-1].contrast, sum(each.excess for each in blamed)
    left = float(last.excess_outside[0]) * np.sign(explained)
    has_most = abs(explained) >= _LEAST_SHARE * (abs(explained) + left)
    is_concentrated = last.concentration[0] >= _LEAST_CONCENTRATION and (has_most or last.is_outside_usual[0])
    return bool(is_concentrated or (last.has_vanished[0] and last.evidence[0] >= _EVIDENCE_OF_A_STOP))


def _cells_of(found: Sequence[int], tally: Tally, candidates: Candidates) -> Mask:
    nothing = np.zeros(tally.amounts.shape[1], dtype=bool)
    return np.asarray(np.any([nothing, *map(candidates.cells_of, found)], axis=0))
