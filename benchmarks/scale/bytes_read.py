"""How many bytes a daily run reads of the benchmark's table of 20 columns, with and without watching its past."""

import tempfile
from datetime import date, timedelta
from pathlib import Path
from unittest.mock import patch

from benchmarks import workload
from dq_dagster.warehouse.connection import Warehouse
from tests.support.bytes_read import bytes_read
from tests.support.site import Site

#: The spot check takes other columns each day, and has had them all after this many.
RUNS = 10


def measure(rows: int = 100_000, days: int = 90, runs: int = RUNS) -> list[tuple[int, int]]:
    """For each run, the bytes of its own window and all the bytes that it reads."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder) / "shop")
        site.sql(f"create table t as {workload.rows(rows, 0, days)}")
        site.monitor("t", time_filter="created_at")
        first, *later = (date(2026, 1, 1) + timedelta(days=days - back) for back in range(runs, -1, -1))
        site.run(as_of=first)
        found = []
        for today in later:
            with patch.object(Warehouse, "_send", autospec=True, side_effect=Warehouse._send) as send:
                site.run(as_of=today)
            own = f"select {', '.join(name for name, *_ in site.sql('describe t'))} from t"
            own += f" where created_at::date = '{today - timedelta(days=1)}'"
            sent = [call.args[1] for call in send.call_args_list]
            found.append((bytes_read(site, "t", [own]), bytes_read(site, "t", sent)))
        return found


def compare() -> None:
    runs = measure()
    ratios = [total / own for own, total in runs]
    print(f"\nBytes that a daily run reads, at BigQuery's sizes, over {RUNS} days")
    multiples = f"{min(ratios):.2f} to {max(ratios):.2f} times that"
    print(f"its own window: {runs[-1][0]:,}; with the profile and the watch: {multiples}")
