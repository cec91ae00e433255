"""Whatever stops a run, the history stays whole, and the next run ends where an undisturbed one would."""

import json
import os
import random
import signal
import subprocess
from collections import Counter
from contextlib import closing, suppress
from itertools import count

import psycopg2
import pytest
from sqlalchemy import select

from dq_dagster.history import schema
from dq_dagster.history.store import Store
from tests.support import postgres as postgres_server
from tests.support.alerts import Z_SCORE, incidents, notify, ruled
from tests.support.forks import Dq, processes, until
from tests.support.site import H, Site, day

BACKFILL = ("--start", day(20), "--end", day(30))
INTERRUPTED = "Error: Interrupted. What was finished is stored.\n"
#: What the backfill has to announce, each once.
NEWS = [("broken", "opened"), ("spiked", "past")]


def fill(site):
    for name, last in {"steady": [100, 100], "broken": [100, 1], "spiked": [500, 100]}.items():
        ruled(site, name, [*H, *last], anomaly_detector=Z_SCORE)
    return site


@pytest.fixture
def shop(duck, web, send_to):
    send_to(web.variables("pager"))
    return fill(duck)


@pytest.fixture
def new_store(request, store_url, tmp_path):
    """Makes empty stores of one kind."""
    if store_url.startswith("sqlite"):
        numbers = count()
        return lambda: f"sqlite:///{tmp_path}/stores/{next(numbers)}/history.db"
    server = request.getfixturevalue("postgres")
    return lambda: server.url(server.new_database())


@pytest.fixture(scope="module")
def own_postgres(postgres):
    with postgres_server.running(postgres_server.find_programs()) as server:
        yield server


def backfill(site, url, *options, **mishaps):
    return Dq(site, "run", *BACKFILL, "--store", url, *options, **mishaps)


def stored(url):
    """By table, every window's values, verdict and bands."""
    c, tables = schema.windows.c, {}
    query = select(c.table_name, c.window_start, c.status, c.numbers, c.findings, c.bands)
    with Store(url) as store:
        if store.prepare(create=False):
            with store.reading() as connection:
                for name, *window in connection.execute(query.order_by(c.window_start)):
                    tables.setdefault(name, []).append(window)
    return tables


def undisturbed(site):
    url = f"sqlite:///{site.folder}/undisturbed.db"
    site.run(start=day(20), end=day(30), store=url)
    return stored(url)


def told(site, url):
    deliveries = notify(site, store=url).deliveries
    assert {delivery.state for delivery in deliveries} <= {"sent"}
    return sorted((n.subject.name, n.event) for delivery in deliveries for n in delivery.message.notices)


def left_behind(url):
    """A server may go on to commit for a client that is dead, and holds its locks until it notices."""
    if url.startswith("postgres"):
        others = """
            select count(*) from pg_stat_activity
            where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid()"""

        def is_alone():
            with Store(url) as store, store.reading() as connection:
                return not connection.exec_driver_sql(others).scalar()

        until(is_alone)
    return stored(url)


def assert_whole_and_mended(site, url, expected):
    left = left_behind(url)
    assert left == {name: expected[name] for name in left}
    troubled = {incident.subject.name for incident in incidents(site, store=url, resolved=True)}
    assert troubled == set(left) - {"steady"}
    early = told(site, url)

    assert site.run(start=day(20), end=day(30), store=url).exit_code("error") == 1
    assert stored(url) == expected
    assert sorted(early + told(site, url)) == NEWS


def test_a_first_run_that_is_killed_leaves_no_half_migration(shop, new_store):
    expected, steps = undisturbed(shop), backfill(shop, new_store()).wait().steps
    for step in random.Random(1).sample(range(steps - 5), 3):
        url = new_store()
        assert backfill(shop, url, killed_at=step).wait().code == -signal.SIGKILL
        left = left_behind(url)
        assert left == {name: expected[name] for name in left}

        shop.run(start=day(20), end=day(30), store=url)
        assert (stored(url), told(shop, url)) == (expected, [("broken", "ongoing")])


def test_a_backfill_is_killed_at_any_step(shop, new_store):
    def announced_store():
        url = new_store()
        assert told(shop, url) == []
        return url

    expected, steps = undisturbed(shop), backfill(shop, announced_store()).wait().steps
    # Threads open connections as they need them, so the last steps are not sure to come.
    for step in random.Random(2).sample(range(steps - 3), 5):
        url = announced_store()
        assert backfill(shop, url, killed_at=step).wait().code == -signal.SIGKILL
        assert_whole_and_mended(shop, url, expected)


def test_eight_runs_at_once_on_a_new_store_agree_and_announce_once(shop, store_url):
    def at_once():
        barrier = processes.Barrier(8)
        runs = [Dq(shop, "run", *BACKFILL, "--json", "--store", store_url, barrier=barrier) for _ in range(8)]
        assert [(run.wait().code, run.err) for run in runs] == [(1, "")] * 8
        return Counter((f["table"], f["kind"]) for run in runs for f in json.loads(run.out)["findings"])

    assert set(at_once().values()) == {8}
    assert (stored(store_url), told(shop, store_url)) == (undisturbed(shop), [("broken", "ongoing")])
    assert len(incidents(shop, store=store_url, resolved=True)) == 2

    shop.sql("alter table steady drop column country")
    assert at_once()["steady", "schema_change"] == 1
    assert told(shop, store_url) == [("steady", "opened")]


def test_a_full_disk(shop, tmp_path):
    expected, outcomes = undisturbed(shop), []
    empty = tmp_path / "empty.db"
    told(shop, f"sqlite:///{empty}")
    size = empty.stat().st_size
    for room in (size // 2, size, size + 12_288):
        url = f"sqlite:///{tmp_path}/{room}.db"
        if room >= size:
            told(shop, url)
        # How many tables fit depends on their order.
        run = backfill(shop, url, "--threads=1", room=room).wait()
        assert run.code == 2
        assert "Check that its disk has room, and run again." in run.out + run.err
        outcomes.append(len(stored(url)))
        if room < size:
            told(shop, url)
        assert_whole_and_mended(shop, url, expected)
    assert outcomes[0] == 0 < outcomes[-1] < 3


def hold(server, database, statement):
    """A transaction that keeps others waiting."""
    connection = psycopg2.connect(server.url(database))
    connection.cursor().execute(statement)
    return closing(connection)


def is_kept_waiting(server, database):
    waits = "select 1 from pg_stat_activity where wait_event = 'relation' and datname = current_database()"
    return server.execute(database, waits)


@pytest.mark.parametrize("table", ["dq_windows", "dq_notices"])
def test_the_stores_server_stops_in_a_read_or_a_write(shop, own_postgres, table):
    url = own_postgres.url(database := own_postgres.new_database())
    told(shop, url)
    with hold(own_postgres, database, f"lock table {table}"):
        run = backfill(shop, url)
        until(lambda: is_kept_waiting(own_postgres, database))
        own_postgres.crash()
    try:
        assert run.wait().code == 2
    finally:
        own_postgres.start()

    assert "could not be used" in run.out + run.err
    assert postgres_server.PASSWORD not in run.out + run.err
    assert_whole_and_mended(shop, url, undisturbed(shop))


@pytest.mark.parametrize("mishap", ["crash", "Ctrl-C"])
def test_a_query_is_cut_short(shop, own_postgres, tmp_path, mishap):
    site, url = fill(Site(tmp_path / "served", own_postgres)), f"sqlite:///{tmp_path}/history.db"
    told(site, url)
    with hold(own_postgres, site.database, "lock table main.broken"):
        run = backfill(site, url)
        until(lambda: is_kept_waiting(own_postgres, site.database) and len(stored(url)) == 2)
        if mishap == "Ctrl-C":
            os.killpg(run.pid, signal.SIGINT)
            assert (run.wait().code, run.err) == (2, INTERRUPTED)
        else:
            own_postgres.crash()
            own_postgres.start()
    if mishap == "Ctrl-C":
        assert_whole_and_mended(site, url, undisturbed(site))
        return

    # That a table could not be measured is news of its own, and the only difference.
    assert (run.wait().code, told(site, url)) == (2, NEWS)
    assert "The connection to the server failed" in run.out
    site.run(start=day(20), end=day(30), store=url)
    assert (stored(url), told(site, url)) == (undisturbed(site), [("broken", "worsened")])
    [incident] = incidents(site, store=url)
    assert "error" not in [problem.finding.kind for problem in incident.problems]


def test_a_second_ctrl_c_ends_a_run_that_waits_for_the_store(shop, postgres):
    url = postgres.url(database := postgres.new_database())
    told(shop, url)
    with hold(postgres, database, "lock table dq_windows"):
        run = backfill(shop, url)
        until(lambda: is_kept_waiting(postgres, database))
        until(lambda: run.has_ended or interrupt(run))

    assert run.wait().code == 2
    assert INTERRUPTED in run.err
    assert_whole_and_mended(shop, url, undisturbed(shop))


def interrupt(run):
    with suppress(ProcessLookupError):
        os.kill(run.pid, signal.SIGINT)


def test_a_parse_is_interrupted_or_killed_and_then_shared_by_eight_runs(duck, tmp_path):
    duck.daily("t", H)
    meta = {"dq_monitored": True, "dq_time_filter": "at"}
    source = {"name": "raw", "schema": "main", "tables": [{"name": "t", "config": {"meta": meta}}]}
    duck.write("models/sources.yml", {"version": 2, "sources": [source]})
    cache = duck.folder / ".dq" / "dbt" / "shop-dev"

    # dbt is held as it starts, so that it cannot finish before the signal comes.
    started = tmp_path / "started"
    duck.write("held/sitecustomize.py", f"import signal\nopen({str(started)!r}, 'w').close()\nsignal.pause()")
    for number, ending in {signal.SIGINT: (2, INTERRUPTED), signal.SIGKILL: (-signal.SIGKILL, "")}.items():
        run = Dq(duck, "run", variables={"PYTHONPATH": str(duck.folder / "held")})
        until(started.exists)
        os.killpg(run.pid, number)
        assert (run.wait().code, run.err) == ending
        started.unlink()
    assert list(cache.glob("parsing-*"))

    barrier = processes.Barrier(8)
    runs = [Dq(duck, "run", "--as-of", day(28), barrier=barrier) for _ in range(8)]
    assert [(run.wait().code, run.err) for run in runs] == [(0, "")] * 8
    assert [item.value for item in duck.metrics() if item.metric == "row_count"] == H
    assert (len(list(cache.glob("manifest-*"))), list(cache.glob("parsing-*"))) == (1, [])


@pytest.mark.parametrize(
    ("damage", "advice"),
    [
        (lambda data: b"These are notes, and no database. " * 100, "not a database. Check --store"),
        (lambda data: data[: len(data) // 2], "malformed. Restore it from a backup"),
        (lambda data: data[:8192] + b"\xff" * (len(data) - 8192), "malformed. Restore it from a backup"),
        # SQLite will not write to a file of a later write version. Permissions would not bind root.
        (lambda data: data[:18] + b"\x03" + data[19:], "readonly database. Let this user write to it"),
    ],
    ids=["foreign", "truncated", "overwritten", "read-only"],
)
def test_a_store_that_cannot_be_used_is_named_and_left_alone(shop, damage, advice):
    undisturbed(shop)
    file = shop.folder / "undisturbed.db"
    file.write_bytes(damaged := damage(file.read_bytes()))

    for command in (["run", *BACKFILL], ["notify"], ["incidents", "ack", "broken"]):
        run = Dq(shop, *command, "--store", f"sqlite:///{file}").wait()
        assert run.code == 2
        assert advice in run.out + run.err
    assert file.read_bytes() == damaged
    if "readonly" in advice:
        assert len(incidents(shop, store=f"sqlite:///{file}")) == 1


def test_output_that_nobody_reads_or_that_has_no_room(shop):
    shop.run(start=day(20), end=day(30))
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        ended = subprocess.run(shop.command("metrics"), stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (ended.returncode, ended.stderr) == (2, b"")

    run = Dq(shop, "metrics", "--json", room=1000).wait()
    assert (run.code, run.err) == (2, "Error: [Errno 27] File too large\n")
