"""A run that is shared among forked processes gives what one process gives, and ends as cleanly."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

import dq_dagster
from dq_dagster import WarehouseError
from dq_dagster.monitoring import run as stages
from dq_dagster.monitoring.workers import Workers, count_cores
from tests.support.lineage import STAGING, Pipeline
from tests.support.queries import ENDLESS, eventually, sleeping
from tests.support.site import H, day

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has workers.")
on_two_cores = pytest.mark.skipif(count_cores() < 2, reason="The command starts no workers on one core.")
TABLES = 12


@pytest.fixture
def forks(monkeypatch):
    """How many workers each run has started, as on a machine with three cores."""
    counts, start = [], Workers.start
    monkeypatch.setattr(stages, "count_cores", lambda: 3)
    monkeypatch.setattr(Workers, "start", lambda self, n, work: counts.append(n) or start(self, n, work))
    return counts


def many(site, counts, **settings):
    site.daily("events", counts)
    for at in range(TABLES):
        site.sql(f"create view t{at} as select * from events")
        site.monitor(f"t{at}", time_filter="at", **settings)


def awkward_project(site):
    """Trouble upstream, a segment, a private column, a macro that queries, and tables that cannot be measured."""
    pipeline = Pipeline(site)
    pipeline.model("stg", STAGING, rules=[{"metric": "max", "column": "cents", "max": 100}])
    pipeline.spoil(5)
    many(site, [*H[:5], 0], rules=[{"metric": "row_count", "min": 5}])
    site.macro("""{% macro dq_metric_largest(context) %}
        {{ run_query('select max(id) from ' ~ context.table_name).columns[0].values()[0] }} + 0 * count(*)
    {% endmacro %}""")
    site.monitor("t0", time_filter="at", dimensions=["country"], metrics={"table": ["largest"]})
    site.monitor("t1", time_filter="at", private_columns=["amount"])
    site.monitor("t2", time_filter="at", where="no_such_column > 0")
    site.monitor("gone", time_filter="at")
    site.configure(vars={"dq:store_table_samples": True})


@pytest.mark.parametrize("project", ["duck", "served"])
def test_workers_find_store_and_send_what_one_process_does(project, request, forks, store_url, sent):
    site = request.getfixturevalue(project)
    awkward_project(site)

    def outcome(**options):
        sent.clear()
        results = [
            site.run(start=day(at), end=day(to), as_of=day(6), **options) for at, to in ((0, 5), (5, 6))
        ]
        stored = {**site.options(), "store": options.get("store")}
        return (
            [result.to_dict() for result in results],
            [value.to_dict() for value in dq_dagster.read_metrics(**stored)],
            sorted((each.table_id, each.severity) for each in dq_dagster.read_incidents(**stored)),
            sorted(set(sent)),
        )

    alone, shared = outcome(), outcome(fork=True, store=store_url)

    assert forks == [3 if project == "duck" else 4] * 2
    assert shared == alone
    tables = {table["name"]: table for table in shared[0][1]["tables"]}
    assert [tables[name]["status"] for name in ("mart", "t3", "t2", "gone")] == [
        "fail",
        "fail",
        "error",
        "error",
    ]
    [finding] = [each for each in shared[0][1]["findings"] if each["table"] == "mart"]
    assert "upstream" in [cause["kind"] for cause in finding["causes"]]


def test_a_sample_with_binary_columns_reaches_a_worker(served, forks):
    many(served, [3])
    served.sql(
        "create view files as select *, 'ab'::bytea as body, array['c'::bytea, null] as parts from events"
    )
    served.monitor("files", time_filter="at")
    served.configure(vars={"dq:store_table_samples": True})
    result = served.run(as_of=day(1), fork=True)

    [row, *_] = next(table.sample.rows for table in result.tables if table.name == "files")
    assert (forks, row["body"], row["parts"]) == ([4], "6162", ["63", None])


def test_workers_share_one_budget_for_causes(duck, forks, sent):
    many(duck, H[:6], rules=[{"metric": "avg", "column": "amount", "max": 50}])
    duck.sql(f"""update events set amount = 1000 where "at" >= '{day(5)}' and id < 10""")
    duck.run(start=day(5), end=day(6), store=f"sqlite:///{duck.folder}/other.db", explain=False)
    without_causes = len(sent)
    sent.clear()

    result = duck.run(start=day(5), end=day(6), fork=True, vars={"dq:explain_queries": 5})

    assert (forks, len(sent)) == ([3], without_causes + 5)
    assert any("at most 5 queries" in note for table in result.tables for note in table.notes)


@pytest.mark.parametrize("options", [{}, {"fork": True, "threads": 1}, {"fork": True, "exclude": "t0"}])
def test_no_worker_is_started_unasked_for_one_thread_or_for_few_tables(duck, forks, options):
    many(duck, [3])

    assert duck.run(start=day(0), end=day(1), **options).exit_code() == 0
    assert forks == []


def test_a_run_that_may_not_fork_does_the_work_itself(duck, forks, monkeypatch):
    def refuse():
        raise BlockingIOError("Resource temporarily unavailable")

    many(duck, [3])
    monkeypatch.setattr(os, "fork", refuse)
    result = duck.run(start=day(0), end=day(1), fork=True)

    assert (forks, [table.status for table in result.tables]) == ([3], ["learning"] * TABLES)


class Ledger:
    def whose(self):
        return os.getpid()

    def refuse(self):
        raise WarehouseError("No.")

    def unsendable(self):
        return memoryview(b"")


def test_a_shared_object_works_in_the_main_process_and_its_errors_leave_the_worker_usable():
    with closing(Workers()) as workers:
        ledger = workers.share(Ledger())
        ask = workers.start(1, lambda method: (getattr(ledger, method)(), os.getpid()))
        with pytest.raises(WarehouseError, match=r"No\."):
            ask("refuse")
        with pytest.raises(TypeError, match="memoryview"):
            ask("unsendable")
        with ThreadPoolExecutor(4) as pool:
            [(served_by, worker)] = set(pool.map(ask, ["whose"] * 20))

    assert served_by == os.getpid() != worker
    assert not is_alive(worker)


def test_workers_end_quietly_where_the_system_clears_them_away():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with closing(Workers()) as workers:
            worker = workers.start(1, lambda _: os.getpid())("")
    finally:
        signal.signal(signal.SIGCHLD, before)

    assert not is_alive(worker)


def is_alive(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def start_run(site):
    """The command, and its workers, once it waits for a query."""
    process = subprocess.Popen(
        site.command("run", "--start", day(0), "--end", day(1)),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell starts its background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually(lambda: sleeping(site))
    others = {int(folder.name) for folder in Path("/proc").glob("[0-9]*")} - {process.pid}
    return process, [each for each in others if is_in_session(each, process.pid)]


def is_in_session(process_id, leader):
    try:
        return os.getsid(process_id) == leader
    except OSError:
        return False


@on_two_cores
@pytest.mark.parametrize("stopper", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_run_ends_its_workers_and_opens_no_incident(served, stopper):
    many(served, [3], where=ENDLESS)
    process, workers = start_run(served)
    with process:
        (os.kill if stopper == signal.SIGKILL else os.killpg)(process.pid, stopper)
        complaint = process.stderr.read()

    assert len(workers) == 4
    assert "Traceback" not in complaint
    assert process.returncode == (-stopper if stopper == signal.SIGKILL else 2)
    eventually(lambda: not any(map(is_alive, workers)) and not sleeping(served))
    assert not dq_dagster.read_incidents(**served.options())


def test_a_worker_that_is_killed_ends_the_run_with_an_error_and_no_incident(duck, forks, monkeypatch):
    many(duck, [3])
    plan_table = stages.plan_table

    def dying(run, table):
        if table.name == "t5":
            os.kill(os.getpid(), signal.SIGKILL)
        return plan_table(run, table)

    monkeypatch.setattr(stages, "plan_table", dying)
    with pytest.raises(dq_dagster.DqError, match="killed, perhaps for lack of memory"):
        duck.run(start=day(0), end=day(1), fork=True)

    assert not dq_dagster.read_incidents(**duck.options())
    assert "t5" not in {value.table for value in duck.metrics()}
