"""The project behind the stores in tests/stores. As a script, it adds a store of today's format.

The stores were written from these tables and settings, so only add to them.
"""

import hashlib
import json
import os
import sqlite3
import tempfile
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

from sqlalchemy import MetaData, create_engine, func, select

import dq_dagster
from dq_dagster.history import History, schema
from dq_dagster.history.ownership import KnownWarehouse
from dq_dagster.history.store import Store, migrate
from dq_dagster.model.finding import StoredSentence
from dq_dagster.project.context import RunContext
from tests.support.alerts import Z_SCORE, failed_test, incidents, notify, ruled, run
from tests.support.services import web_server
from tests.support.site import H, Site, day

FOLDER = Path(__file__).parents[1] / "stores"
#: The first day that the stores have not seen.
NEXT_DAY = 31


def declare(site):
    """The warehouse as the next run finds it. Returns dbt's last results."""
    site.configure(vars={"dq:save_test_history": True, "dq:store_table_samples": True})
    site.daily("orders", [*H, 100, 100, 100, 100])
    site.sql("update orders set country = case when id < 10 then 'Côte d''Ivoire' when id < 40 then 'US' end")
    custom = {"table": [{"revenue": {"sql": "sum(amount)"}}]}
    site.monitor("orders", time_filter="at", columns=["amount"], dimensions=["country"], metrics=custom)
    ruled(site, "broken", [*H, 100, 1, 1, 1], after=["orders"], owners=["data@example.com"])
    ruled(site, "spiked", [*H, 100, 500, 100, 100], anomaly_detector=Z_SCORE, time_zone="Europe/Berlin")
    ruled(site, "muted", [*H, 1, 1, 1, 1])
    ruled(site, "whole", [50], time_filter=None)
    return failed_test(site, "orders", day(29))


def contents(site, url):
    """Everything in a store, as today's code reads it."""
    options = {**site.options(), "store": url}
    values = [
        (m.table, m.column, m.metric, m.dimension, m.window_start, m.window_end, m.value)
        for m in site.metrics(store=url)
    ]
    start, end = (datetime(year, 1, 1, tzinfo=timezone.utc) for year in (2025, 2027))
    tables = site.run(store=f"sqlite:///{site.folder}/scratch.db", as_of=day(NEXT_DAY)).tables
    with History.open(RunContext.of(**options)) as history, history.reading() as tx:
        logged = tx.columns.changes(start, end).items()
        changes = [[table_id, *change[:2]] for table_id, found in logged for _, change in found]
        verdicts = [
            (
                w.window.start,
                w.status,
                list(map(_as_stored, w.findings)),
                None if w.bands is None else w.bands.tolist(),
            )
            for table in tables
            for w in tx.windows.read(table.baseline, start, end, with_bands=True)
            if w.status
        ]
    return {
        "values": _digest(values),
        "verdicts and bands": _digest(verdicts),
        "schema changes": changes,
        "incidents": [
            [i.id, i.subject.name, i.status, [_as_stored(p.finding) for p in i.problems or i.ended]]
            for i in incidents(site, store=url, resolved=True)
        ],
        "tests": [
            [t.test_name, t.status, t.failing_rows[0]] for t in dq_dagster.read_test_history(**options)
        ],
        "samples": [[s.table, len(s.rows), s.rows[0]] for s in dq_dagster.read_samples(**options)],
    }


def _as_stored(finding):
    """Format 0003 kept sentences. Later ones keep fields, whose wording may change."""
    if isinstance(finding.detail, StoredSentence):
        return finding.message
    return [finding.kind, finding.column, finding.metric, finding.value]


def _digest(rows):
    return [len(rows), hashlib.sha256(json.dumps(rows, default=str).encode()).hexdigest()]


def load(file, url):
    """Put a store of tests/stores at a URL, in its own format."""
    if url.startswith("sqlite"):
        copy = Path(url.removeprefix("sqlite:///"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes())
        return
    old, new, source = MetaData(), MetaData(), create_engine(f"sqlite:///{file}")
    with source.connect() as reader, Store(url) as store, store.writing() as writer:
        migrate(writer, file.stem)
        old.reflect(reader)
        new.reflect(writer)
        for name, table in new.tables.items():
            rows = reader.execute(select(old.tables[name])).mappings().all()
            if rows and name != schema.VERSION_TABLE:
                writer.execute(table.insert(), rows)
            if (serial := table.autoincrement_column) is not None:
                writer.execute(
                    select(func.setval(func.pg_get_serial_sequence(name, serial.name), func.max(serial)))
                )
    source.dispose()


def _write(site, web):
    os.environ.update(web.variables("pager"))
    results = declare(site)
    notify(site)
    site.sql("alter table orders add column note text")
    site.run(as_of=day(28))
    site.sql("alter table orders drop column note")
    site.run(as_of=day(29))
    dq_dagster.mute_incidents("muted", until="2999-01-01", **site.options())
    run(site, 29, select="spiked")
    notify(site)
    site.run(as_of=day(30), run_results=results)
    dq_dagster.acknowledge_incidents("orders", by="on call", **site.options())
    web.on_request = lambda _: (503, "", {})
    notify(site)
    # A message is left waiting, and after it news that no drain has seen.
    site.run(as_of=day(31))

    store, file = site.folder / ".dq" / "history.db", FOLDER / f"{schema.REVISION}.db"
    with History.open(RunContext.of(**site.options())) as history, history.writing() as tx:
        tx.asset_owners.write("model.shop.orders", ["team:data"])
    with closing(sqlite3.connect(store, isolation_level=None)) as connection:
        # The path of this machine's temporary folder stays out of the file.
        known = [KnownWarehouse("/shop/shop.duckdb", "../shop.duckdb")]
        connection.execute("update dq_histories set warehouses = ?", [json.dumps(known)])
        connection.execute("pragma page_size = 1024")
        connection.execute("vacuum into ?", [str(file)])
    found = contents(site, f"sqlite:///{store}")
    file.with_suffix(".json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, web_server() as server:
        _write(Site(Path(folder, "shop")), server)
