"""Tags, time-outs, cancelling, and the bound on queries at once."""

import json
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

import pytest

import dq_dagster
from dq_dagster import SettingsError, WarehouseError
from dq_dagster.diffing.compare.connections import Connections
from dq_dagster.diffing.compare.sides import Side
from dq_dagster.diffing.measures import Both
from dq_dagster.project.context import RunContext
from dq_dagster.warehouse.connection import Warehouse
from dq_dagster.warehouse.engines import connect
from dq_dagster.warehouse.execution import QueryLimits, Statement, StatementThreads
from tests.support.branch import Branch
from tests.support.queries import ENDLESS, SLOW, eventually, sleeping
from tests.support.site import H, day

pytest_plugins = ["tests.support.branch"]


def tag_of(statement):
    return json.loads(re.search(r"/\* (\{.*?\}) \*/", statement)[1])


def test_every_statement_of_a_run_is_tagged_and_the_same_each_time(site, sent, tmp_path):
    site.daily("t", H)
    site.monitor("t", time_filter="\"at\" + interval '1 second'")
    site.run_day(27)
    first = sent.copy()
    sent.clear()
    site.run_day(27, store=f"sqlite:///{tmp_path}/another.db")

    assert sent == first
    assert [tag_of(sql) for sql in sent] == [{"app": "dq", "command": "run", "table": "model.shop.t"}] * len(
        first
    )


@pytest.mark.parametrize("command", ["init", "debug", "backtest", "import"])
def test_every_command_names_itself_and_the_table(duck, sent, command):
    duck.daily("t", [3])
    duck.monitor("t", time_filter="at", node={"config": {}} if command == "init" else None)
    times = "time_window_start timestamp, time_window_end timestamp"
    duck.table("old", f"table_name text, column_name text, metric text, value float8, {times}")
    function = getattr(dq_dagster, command, partial(dq_dagster.import_history, source="main.old"))
    function(**duck.options())

    assert {tag_of(sql).get("command") for sql in sent} == {command}
    assert {tag_of(sql).get("table") for sql in sent if duck.relation("t") in sql} == {"model.shop.t"}


def test_a_dry_run_shows_the_queries_that_the_run_then_sends(duck, sent):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at", dimensions=["country"], time_zone="America/New_York")
    for offset in (20, 21, 25):
        shown = duck.run_day(offset, dry_run=True).sql
        sent.clear()
        duck.run_day(offset)

        assert tuple(sql.partition("\n")[2] for sql in sent if "dq_window" in sql) == shown != ()


def test_an_estimate_under_an_exact_metrics_name_gets_a_baseline_of_its_own(duck):
    duck.daily("t", H)
    look_backs = []
    for metric in ("distinct_values", "distinct_values", "approx_distinct_values", "max"):
        duck.monitor("t", time_filter="at", metrics={"column": {"id": [{metric: {"name": "ids"}}]}})
        look_backs.append(duck.run_day(27, dry_run=True).scan.look_back_windows)
        duck.run_day(27)

    assert look_backs[1:] == [0, 27, 27]


def test_cancelling_reaches_the_comparison_of_downloaded_rows(duck):
    cancel = threading.Event()
    credentials = RunContext.of(project_dir=duck.folder, cancel=cancel).credentials
    duck.table("t", "id int", [(1,)])
    with closing(Connections(credentials, None, allow_download=True)) as connections:
        columns = connections.current.columns("t")
        side = Side(connections.current, "t", columns)
        copy = connections.download(Both(side, side), Both(columns.all, columns.all)).current
        cancel.set()
        with pytest.raises(WarehouseError, match="cancelled"):
            copy.warehouse.query("select 1")


def test_a_name_cannot_end_the_tag(site, sent):
    name = "a*/ select '%s' /*+ \n--"
    site.daily("t", [3])
    site.monitor(name, node={"relation_name": "main.t"})

    assert site.run().tables[0].status == "learning"
    assert {tag_of(sql)["table"] for sql in sent} == {"model.shop.a___select___s_______--"}


def test_both_sides_of_a_diff_are_tagged(branch, sent):
    branch.tables("id int, a int", [(1, 1)], [(1, 2)], diff_key="id")
    dq_dagster.diff(**branch.options())

    assert {tag_of(sql)["command"] for sql in sent} == {"diff"}
    assert {tag_of(sql).get("table") for sql in sent if "count(" in sql} == {"model.shop.t"}


def test_a_query_that_runs_too_long_is_stopped_and_fails_alone(site):
    site.daily("slow", [3])
    site.monitor("slow", where=SLOW[site.engine])
    site.monitor("quick", node={"relation_name": "main.slow"})
    result = site.run(threads=1, vars={"dq:query_timeout": "3 seconds"})
    slow, quick = sorted(result.tables, key=lambda table: table.status)

    assert "stopped after 3 seconds" in slow.reason
    assert "dq:query_timeout" in slow.reason
    assert (quick.name, quick.status) == ("quick", "learning")
    assert not (site.postgres and sleeping(site))


def test_the_environment_times_a_diff_out(branch, monkeypatch):
    branch.tables("id int", [(1,)], [(1,)], diff_where=SLOW[branch.site.engine])
    monkeypatch.setenv("DQ_QUERY_TIMEOUT", "0.5s")
    [model] = dq_dagster.diff(**branch.options(), vars={"dq:query_timeout": 0}).models

    assert model.verdict == "error"
    assert "stopped after 0.5 seconds" in model.reason


@pytest.mark.parametrize(("given", "seconds"), [(None, 3600), (0, None), ("off", None), ("2 hours", 7200)])
def test_how_a_time_out_is_written(duck, given, seconds):
    assert RunContext.of(project_dir=duck.folder, vars={"dq:query_timeout": given}).limits.seconds == seconds


def test_a_time_out_needs_a_unit(duck, monkeypatch):
    monkeypatch.setenv("DQ_QUERY_TIMEOUT", "300")
    duck.monitor("t")
    with pytest.raises(SettingsError, match="DQ_QUERY_TIMEOUT: '300' has no unit"):
        duck.run()


@pytest.mark.parametrize(("own", "expected"), [("0", "3630s"), ("5min", "5min"), ("9h", "3630s")])
def test_postgres_has_a_time_out_of_its_own_and_keeps_a_stricter_one(served, own, expected):
    served.sql(f"alter database {served.database} set statement_timeout = '{own}'")
    with closing(connect(RunContext.of(project_dir=served.folder).credentials)) as warehouse:
        assert warehouse.query("show statement_timeout").rows == [(expected,)]


@pytest.mark.parametrize("stopper", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_run_ends_its_queries_and_opens_no_incident(served, stopper):
    served.daily("t", [3])
    served.monitor("t", where=ENDLESS)
    with subprocess.Popen(served.command("run"), preexec_fn=hear_ctrl_c) as process:
        [query] = eventually(lambda: sleeping(served))
        process.send_signal(stopper)

    assert tag_of(query)["table"] == "model.shop.t"
    if stopper == signal.SIGKILL:
        eventually(lambda: not sleeping(served))
    else:
        assert (process.returncode, sleeping(served)) == (2, [])
    assert not dq_dagster.read_incidents(**served.options())


def hear_ctrl_c():
    # A shell starts its background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_query_that_the_main_thread_waits_for_is_ended_too(served):
    branch = Branch(served)
    branch.tables("id int", [(1,)], [(1,)])
    query = f"select id from {{{{ ref('t') }}}} where {ENDLESS}"
    options = [f"--{key.replace('_', '-')}={value}" for key, value in branch.options().items()]
    with subprocess.Popen([served.command("diff")[0], "diff", *options, "--query", query]) as process:
        eventually(lambda: sleeping(served))
        process.terminate()

    assert (process.returncode, sleeping(served)) == (2, [])


def test_cancelling_ends_what_runs_and_what_waits_its_turn(site, sent):
    with (
        closing(connect(RunContext.of(project_dir=site.folder, threads=1).credentials)) as warehouse,
        ThreadPoolExecutor() as pool,
    ):
        futures = [pool.submit(warehouse.query, f"select {SLOW[site.engine]}") for _ in range(3)]
        eventually(lambda: sent)
        warehouse.cancel()
        for future in futures:
            with pytest.raises(WarehouseError, match="cancelled"):
                future.result()

    assert len(sent) == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_bounds_the_queries_of_both_connections_together(served, monkeypatch, threads):
    branch = Branch(served)
    branch.tables("id int, a int", [(1, 1)], [(1, 2)], diff_key="id", diff_where="pg_sleep(0.01) is not null")
    running, seen, send = set(), [], Warehouse._send

    def counting(self, sql, work, cursor=None):
        def counted(opened, tagged):
            running.add(threading.get_ident())
            seen.append(len(running))
            try:
                return work(opened, tagged)
            finally:
                running.discard(threading.get_ident())

        return send(self, sql, counted, cursor)

    monkeypatch.setattr(Warehouse, "_send", counting)
    [model] = dq_dagster.diff(**branch.options(), base_target="prod", threads=threads).models

    assert model.verdict == "different"
    assert max(seen) <= threads


def test_a_statements_thread_has_freed_its_cursor_when_the_caller_goes_on():
    """Python kills a thread that outlives it, and inside DuckDB's destructor that aborts the process."""
    freed = threading.Event()

    class Cursor:
        def __del__(self):
            time.sleep(0.05)
            freed.set()

    @contextmanager
    def opening():
        yield Cursor()

    with closing(StatementThreads()) as threads:
        Statement(opening(), work=id, interrupt=id).run(QueryLimits(), threads)

        assert freed.is_set()


def test_statements_in_turn_share_a_thread_which_ends_when_it_is_closed():
    used = set()

    with closing(StatementThreads()) as threads:
        for _ in range(3):
            threads.start(lambda: used.add(threading.current_thread())).wait()

    [thread] = used
    thread.join(timeout=60)
    assert not thread.is_alive()


def test_an_event_cancels_a_run_from_another_thread(served):
    served.daily("t", [3])
    served.monitor("t", where=ENDLESS)
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(served.run, cancel=cancel)
        eventually(lambda: sleeping(served))
        cancel.set()
        with pytest.raises(WarehouseError, match="cancelled"):
            running.result()

    assert not sleeping(served)
    assert not dq_dagster.read_incidents(**served.options())


def test_terminating_a_dagster_run_ends_its_queries(served, instance):
    from tests.support.dagster import execute, stand_in_definitions

    served.daily("t", [3])
    served.monitor("t", time_filter="at", where=ENDLESS)
    definitions = stand_in_definitions(served)

    def terminate():
        eventually(lambda: sleeping(served))
        # This is how Dagster's run launcher and executors stop a step.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor() as pool:
        pool.submit(terminate)
        result = execute(definitions, instance, dq_dagster.dq_selection(), day(0))

    assert not result.success
    assert not sleeping(served)
    assert not dq_dagster.read_incidents(**served.options())
