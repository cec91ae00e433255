"""A table with categories, a key, codes and hours, which is loaded day by day."""

import duckdb
import numpy as np
import pandas as pd

from tests.support.site import day

#: How many sound days the table starts with.
DAYS = 30
_ROWS = 400
_REGIONS = {"centre": "town", "east": "coast", "west": "coast", "north": "hills"}


class Sales:
    """`today` is the first day that has not been loaded, and the clock of each run."""

    def __init__(self, site):
        self.site, self.today = site, 0
        self.configure()
        self.load(DAYS)

    def configure(self, **settings):
        self.site.monitor("sales", time_filter="sold_at", **settings)

    def load(self, days=1, damage=lambda rows: rows):
        """`damage` is given each day's rows."""
        added = pd.concat(damage(_make_day(self.today + offset)) for offset in range(days))
        with duckdb.connect(self.site.folder / "shop.duckdb") as connection:
            connection.register("added", added)
            connection.execute(f"{'insert into sales' if self.today else 'create table sales as'} from added")
        self.today += days

    def backfill(self, first):
        return self._run(start=day(first), end=day(self.today))

    def next_day(self, damage=lambda rows: rows):
        self.load(damage=damage)
        return self._run()

    def _run(self, **options):
        [table] = self.site.run(as_of=f"{day(self.today)}T06:00", **options).tables
        return table


def _make_day(offset):
    rng = np.random.default_rng(offset)
    ids = offset * _ROWS + np.arange(_ROWS)
    sold_at = pd.Timestamp(day(offset)) + pd.to_timedelta(rng.integers(8 * 3600, 22 * 3600, _ROWS), "s")
    stores = rng.choice(list(_REGIONS), _ROWS, p=[0.55, 0.2, 0.14, 0.11])
    return pd.DataFrame(
        {
            "id": ids,
            "sold_at": sold_at,
            "due_at": sold_at + pd.Timedelta(days=14),
            "store": stores,
            "region": [_REGIONS[store] for store in stores],
            "method": rng.choice(["card", "cash", "bank"], _ROWS, p=[0.6, 0.3, 0.1]),
            "status": rng.choice(["done", "fail"], _ROWS, p=[0.9, 0.1]),
            "code": [f"XY-{number:06}" for number in rng.integers(0, 2000, _ROWS)],
            "amount": rng.uniform(20, 80, _ROWS).round(2),
        }
    )
