"""What is sent to each engine, and what Postgres makes of it. Neither depends on the machine or its load."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

from dq_dagster.warehouse.connection import Warehouse
from tests.engines import servers
from tests.engines.mirrors import MIRRORS
from tests.support import postgres
from tests.support.queries import plan_of
from tests.support.site import Site, day

TABLES, DAYS = 5, 365


def _on_postgres(stack: ExitStack, folder: Path) -> Site:
    return Site(folder, stack.enter_context(postgres.running(postgres.find_programs())))


def _on_server(engine: str, stack: ExitStack, folder: Path) -> Site:
    return Site(folder, mirror=MIRRORS[engine](stack.enter_context(servers.running(engine))))


ENGINES = {
    "duckdb": lambda stack, folder: Site(folder),
    "postgres": _on_postgres,
    **{engine: partial(_on_server, engine) for engine in MIRRORS},
}


def count(engines: Sequence[str]) -> None:
    print(f"Statements for each of {TABLES} tables, apart from those that set a session up")
    print(f"{'engine':10}{'run':26}{'column lookups':>16}{'queries of rows':>17}")
    for engine in engines:
        with _project(engine) as site:
            for table in range(TABLES):
                site.daily(f"t{table}", [5] * DAYS)
                site.monitor(f"t{table}", time_filter="at", dimensions=["country"])
            for name, first, days in (
                ("a first run, 90 windows", DAYS - 91, 90),
                ("a daily run", DAYS - 1, 1),
            ):
                lookups, scans = _sent(site, first, days)
                print(f"{engine:10}{name:26}{len(lookups) / TABLES:16g}{len(scans) / TABLES:17g}")


def explain() -> None:
    print(f"\nPartitions in Postgres's plan, of {DAYS} daily ones")
    with _project("postgres") as site:
        site.sql(
            'create table t ("at" timestamp, id int, amount float8, country text) partition by range ("at")'
        )
        for at in range(DAYS):
            site.sql(f"create table t_{at} partition of t for values from ('{day(at)}') to ('{day(at + 1)}')")
        site.daily("t", [5] * (DAYS - 1))
        site.monitor("t", time_filter="at")
        for name, first in (("a first run", DAYS - 3), ("a daily run", DAYS - 2), ("an empty day", DAYS - 1)):
            plans = [plan_of(site, sql) for sql in _sent(site, first, 1)[1]]
            read = [str(len(set(re.findall(r" on (t_\d+)", "\n".join(plan))))) for plan in plans]
            print(f"{name}: {' + '.join(read)}")
            if name == "a daily run":
                print("\n".join(f"    {line}" for line in plans[-2]))


@contextmanager
def _project(engine: str) -> Iterator[Site]:
    with ExitStack() as stack:
        yield ENGINES[engine](stack, Path(stack.enter_context(tempfile.TemporaryDirectory())) / "shop")


def _sent(site: Site, first: int, days: int) -> tuple[list[str], list[str]]:
    """A run's lookups of columns, and all its other statements."""
    with patch.object(Warehouse, "_send", autospec=True, side_effect=Warehouse._send) as send:
        backfill = {"start": day(first), "end": day(first + days)} if days > 1 else {}
        result = site.run(**backfill, as_of=day(first + days))
    if result.exit_code("never"):
        raise SystemExit("\n".join(finding.message for finding in result.findings))
    sent = [call.args[1] for call in send.call_args_list]
    lookups = [sql for sql in sent if re.search(r"^describe |from pg_attribute|limit 0$", sql)]
    return lookups, [sql for sql in sent if sql not in lookups]
