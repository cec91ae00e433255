"""Every number by which shares are judged."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Memory:
    """How far back the detector looks, in windows."""

    look_back: int
    #: The windows that make the recent level.
    level: int
    #: The lengths of the cycles that a share may follow, shortest first, such as the 7 days of a week.
    cycles: tuple[int, ...] = ()
    windows_a_day: int = 1


@dataclass(frozen=True)
class Parameters:
    """The defaults were chosen on the benchmark's tables, without those that it holds out."""

    #: The budget: how often chance alone may give a table a finding in 100 days. A window gets the part that
    #: its length earns it, up to that of a week.
    false_alerts: float = 0.5
    longest_part: float = 7 / 100
    #: A share uses up budget if its absence would lie within this many standard deviations of the limit.
    risk_margin: float = 1.0
    #: No smaller error is ever odd, in standard deviations. It is all that a declared key's repeats must exceed.
    least_error: float = 2.0

    #: By grain. None is for all the others.
    memories: dict[str | None, Memory] = field(
        default_factory=lambda: {
            "hour": Memory(look_back=504, level=24, cycles=(24, 168), windows_a_day=24),
            "day": Memory(look_back=119, level=14, cycles=(7,)),
            "month": Memory(look_back=36, level=6, cycles=(12,)),
            None: Memory(look_back=52, level=12),
        }
    )
    #: How many earlier turns of a cycle make a forecast.
    turns: int = 6
    #: A question is judged once this many windows have taught it. A value that fewer have had is rare.
    least_windows: int = 8
    #: What was never seen is forecast as if it had been seen in this many rows.
    prior_rows: float = 0.05
    #: A share's spread is mixed with that of its whole question, which counts as this many windows.
    prior_windows: float = 8.0

    #: An error must be this many times its question's record. An absence is plainer evidence than a move.
    absence_margin: float = 1.3
    move_margin: float = 2.0
    #: The record is the second-largest error, so that one bad window in the past hides nothing.
    record_rank: int = 2
    #: One of many shares that still has rows must also be this many times beyond chance, as real mixes do move.
    mix_margin: float = 1.5
    #: If a column's mix has been odd this often in the look-back, each time by less than this share of the rows,
    #: then that is how the column behaves, and those windows teach after all.
    habit_changes: int = 5
    habit_share: float = 0.3

    #: A move matters if it is this large as Cohen's h (50% to 78%, or 10% to 34%), or changes the odds this much.
    #: Less will do for a regular value (50% to 65%, or 10% to 21%).
    least_effect: float = 0.6
    least_effect_of_a_value: float = 0.3
    least_odds_ratio: float = 10.0
    #: It must also concern this many rows.
    least_rows: float = 10.0
    #: Fewer will do for an undeclared key's repeats, for strays in a small vocabulary, and for this share of a
    #: small window.
    least_repeats: float = 3.0
    least_strays: float = 2.0
    small_vocabulary: int = 10
    least_share: float = 0.02

    #: A key may repeat, a closed vocabulary may grow and a code may be of another form in this share of the rows.
    exceptions: float = 0.01
    #: Values come and go in a column if, at this many times, one with this share of the rows has come or gone.
    #: To excuse a smaller value, those of half its size will do.
    turnover_times: int = 2
    turnover_share: float = 0.03
    #: It takes more times to excuse a value that has been there for most of the look-back.
    turnover_times_for_old: int = 6
    #: A window with less than this share of its usual rows may have the mix of any day, as a holiday may.
    quiet_window: float = 0.75
    #: Where no stretch is odd by itself, the day must have moved by this many hours. A weekend moves it by fewer.
    least_shift: int = 4
    #: The lengths of the stretches of the day that are watched, in hours.
    hour_spans: tuple[int, ...] = (1, 2, 3, 4, 6, 9)


PARAMETERS = Parameters()
