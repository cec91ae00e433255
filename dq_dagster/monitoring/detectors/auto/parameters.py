"""Every number that the detector can be tuned by. `python -m benchmarks.detection.ablation` shows what each buys."""

from typing import NamedTuple

DEFAULT_THRESHOLD = 3.0


class Tolerance(NamedTuple):
    """How far one kind of series may stray on one side."""

    #: Standard deviations of the series' own forecast errors, for each unit of surprise that the budget asks for.
    tail: float
    #: The smallest change worth reporting. It is a share of the usual value, unless noted.
    floor: float
    #: The same in standard deviations among a window's rows. The larger of the two holds.
    floor_in_deviations: float = 0.0


class Parameters(NamedTuple):
    """The detector's parameters, at the default threshold."""

    #: False alerts a day, for a whole table whose metrics vary only by chance. All of its series share them.
    budget: float = 0.001

    fewer_rows: Tolerance = Tolerance(0.38, 0.1)
    more_rows: Tolerance = Tolerance(0.7, 0.4)
    #: The floor is a share of the window's length.
    staler: Tolerance = Tolerance(0.45, 0.08)
    #: The floors of shares are angles: 0.07 leads from none to 0.5%, and from 50% to 57%.
    share: Tolerance = Tolerance(0.4, 0.07)
    repeats: Tolerance = Tolerance(0.15, 0.2)
    #: The floor is a share of the window's rows.
    fewer_gaps: Tolerance = Tolerance(0.7, 0.3)
    mean: Tolerance = Tolerance(0.6, 0.1, 0.5)
    #: A fall in the mean of rows that are themselves totals, such as one for each store and day.
    total: Tolerance = Tolerance(0.32, 0.22)
    extreme: Tolerance = Tolerance(0.7, 0.5, 1.8)
    scatter: Tolerance = Tolerance(0.9, 2.0)
    mean_length: Tolerance = Tolerance(0.4, 0.3)
    length: Tolerance = Tolerance(0.7, 0.45)
    other: Tolerance = Tolerance(0.45, 0.15)

    #: An error that has recurred in separate weeks counts as a standard deviation of this share of it.
    record: float = 0.38
    #: A spread that rests on few errors is widened, as in Student's t. With this many, it is doubled.
    youth: float = 12.0
    #: Chance is taken to move a series by no more than this many times its own spread.
    steadiness: float = 1.6
    #: However wide its spread, the band of a share reaches no more than this many times as far as it has been.
    beyond_range: float = 3.0
    #: In a table whose row count swings, a change no larger than its swings is not reported, up to this share.
    swing: float = 0.25
    #: The floor of a mean is never more than this share of it.
    mean_shift: float = 0.25
    #: A number is of another order of size once it is this many times as large.
    order_of_size: float = 10.0
    #: So many rows can share a quirk by accident, unless they are more than `burst_share` of their window.
    burst: float = 4.0
    burst_share: float = 0.07
    #: Whole numbers, such as small counts and lengths, may always move by this much.
    steps: float = 4.0
    #: A mean is left to the minimum and maximum if up to this many wild rows have moved it.
    wild_rows: float = 4.0
    #: A holiday's rows come from other people, so its column metrics get this much more room.
    holiday_room: float = 1.5

    #: A more complex forecast is chosen only if its errors are smaller by this factor.
    handicap: float = 1.05
    #: A rhythm wins clearly if its errors are below this share of those of the forecasts without one.
    clear_win: float = 0.5
    #: Standard deviations by which a day of the month must have stood out to be expected to again.
    monthly: float = 3.0
    #: A series that rises in this share of its steps climbs, as ids and clocks do.
    climbing: float = 0.85

    #: It takes this many windows to trust that a column is never negative, or never zero.
    sign_known: int = 28
    #: A column has a hard lower limit, as prices do, if no value lay this many deviations below the mean.
    hard_limit: float = 2.3
    #: Such a column is never zero if it has stayed this many steps above. A step is 1, or 0.01 for fractions.
    clear_of_zero: float = 50.0

    #: An empty window is odd if chance would empty fewer than one in e to this power, which is 150.
    empty_surprise: float = 5.0
    #: The same for a run of empty windows, in a table that is sometimes empty.
    silence_surprise: float = 12.0
    #: A table is empty at random if, apart from one gap, gaps begin in more than this share of its windows.
    outages: float = 0.03
    #: A weekday or hour that was empty in more than this share of its windows may be empty again.
    habit: float = 0.4


DEFAULTS = Parameters()
