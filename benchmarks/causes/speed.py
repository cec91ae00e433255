"""`dq why` on a large day of 20 columns, beside one bare scan of the rows that it reads."""

import json
import sys
from datetime import date, timedelta

from benchmarks.harness import PROGRAMS, Contender, race
from benchmarks.one_table import holding

_FIRST_DAY = date(2026, 1, 1)
#: How many values each categorical column has.
_CATEGORIES = (30, 4, 3, 8, 12, 50, 5, 6, 100, 2, 20, 7)
_MEASURES = 5
_SCAN = """
import sys, duckdb
duckdb.connect(sys.argv[1], read_only=True).execute(sys.argv[2]).fetchall()
"""


def report(rows: int, days: int, rounds: int) -> None:
    last = _FIRST_DAY + timedelta(days=days - 1)
    # With fewer than three earlier days of its weekday, a day is compared with the five before it too.
    needed = [0, 7, 14, 21] if days > 21 else [0, 1, 2, 3, 4, 5, 7, 14]
    in_time = " or ".join(
        f"(ts >= '{last - timedelta(back)}' and ts < '{last - timedelta(back - 1)}')" for back in needed
    )
    # Hashing makes the engine read every value, which its statistics would spare it for a count or a maximum.
    with holding(_make_rows(rows, days)) as options:
        why = [
            PROGRAMS / "dq",
            "why",
            "events",
            "--json",
            *(f"--{k.replace('_', '-')}={v}" for k, v in options.items()),
        ]
        scan = [sys.executable, "-c", _SCAN, options["project_dir"] / "events.duckdb"]
        timings = race(
            {
                "start-up of the scan": Contender([*scan, "select 1"]),
                "bare scan": Contender([*scan, f"select sum(hash(columns(*))) from events where {in_time}"]),
                "start-up": Contender([*why, "--metric=row_count", f"--window={_FIRST_DAY - timedelta(1)}"]),
                "row_count": Contender([*why, "--metric=row_count", f"--window={last}"]),
                "avg": Contender([*why, "--metric=avg", "--column=m0", f"--window={last}"]),
            },
            rounds,
        )
    bare, idle = timings["bare scan"], timings["start-up of the scan"]
    scan_seconds, scan_cpu = bare.seconds - idle.seconds, bare.cpu_seconds - idle.cpu_seconds
    start_up = timings["start-up"]
    print(f"bare scan {scan_seconds:.2f} s ({scan_cpu:.2f} of CPU); start-up {start_up.seconds:.2f} s")
    for metric in ("row_count", "avg"):
        timing = timings[metric]
        seconds, cpu = timing.seconds - start_up.seconds, timing.cpu_seconds - start_up.cpu_seconds
        causes = [cause["message"] for cause in json.loads(timing.output)["findings"][0]["causes"]]
        print(
            f"{metric}: {seconds:.2f} s, {seconds / scan_seconds:.1f} scans ({cpu / scan_cpu:.1f} by CPU): {causes}"
        )


def _make_rows(rows: int, days: int) -> str:
    """On the last day one segment has no rows, and another sends m0 in another unit."""
    columns = [
        "i as id",
        f"timestamp '{_FIRST_DAY}' + to_microseconds((i * (86400e6 / {rows}))::bigint) as ts",
        "'user ' || hash(i, 'reference') % 1000000 as reference",
        *(f"'value ' || hash(i * 131 + {at}) % {size} as c{at}" for at, size in enumerate(_CATEGORIES)),
        *(f"hash(i * 131 + 50 + {at}) % 100000 / 100 as m{at}" for at in range(_MEASURES)),
    ]
    is_last = f"id >= {rows * (days - 1)}"
    return f"""
        select * replace (case when {is_last} and c3 = 'value 2' then 100 * m0 else m0 end as m0)
        from (select {", ".join(columns)} from range({rows * days}) numbers(i))
        where not ({is_last} and c1 = 'value 1' and c2 = 'value 0')"""
