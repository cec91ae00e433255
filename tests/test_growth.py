"""Work grows no faster than its input. It is counted, not timed."""

import subprocess
import sys

import pytest
from sqlalchemy import Engine, event

from dq_dagster.onboarding.yaml_edits import Entries
from dq_dagster.project.artifacts.manifest import Manifest
from dq_dagster.project.artifacts.selection import select_by_var, select_tables
from dq_dagster.project.lineage.shapes import shape_of
from tests.support.branch import model_node
from tests.support.site import day


def calls_in(work):
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        assert work()
    finally:
        sys.setprofile(None)
    return len(calls)


def manifest_of(names):
    return Manifest({"nodes": {f"model.shop.{name}": model_node(name, name) for name in names}})


def selecting(names):
    return select_tables(manifest_of(names), names, (), ask_dbt=None)


def selecting_by_var(names):
    return select_by_var(manifest_of(names), names)


def finding_entries(names):
    entries = Entries({"models": [{"name": name} for name in names]})
    return [entries.at(["models", ("name", name)]) for name in names]


def following_columns(names):
    return shape_of(f"select {', '.join(names)} from t", "duckdb", {"t": {name: name for name in names}})


@pytest.mark.parametrize("work", [selecting, selecting_by_var, finding_entries, following_columns])
def test_ten_times_the_names_take_ten_times_the_calls(work):
    names = [f"name_{at}" for at in range(400)]
    # The first call also imports and compiles.
    work(names[:2])

    assert calls_in(lambda: work(names)) < 11 * calls_in(lambda: work(names[:40]))


def test_a_daily_run_asks_no_more_of_an_older_history(duck, tmp_path):
    duck.daily("t", [20] * 1000)
    duck.monitor("t", time_filter="at")
    instructions = []

    def count_instructions(connection, _):
        connection.set_progress_handler(lambda: instructions.append(None), 1)

    def instructions_after(days):
        store = f"sqlite:///{tmp_path}/{days}.db"
        duck.run_day(999 - days, days, as_of=day(999), store=store)
        instructions.clear()
        event.listen(Engine, "connect", count_instructions)
        try:
            assert [table.status for table in duck.run(as_of=day(1000), store=store).tables] == ["pass"]
        finally:
            event.remove(Engine, "connect", count_instructions)
        return len(instructions)

    assert 0 < instructions_after(900) <= 1.05 * instructions_after(200)


def test_dagsters_definitions_import_neither_the_store_nor_the_engines_nor_numpy():
    program = "import sys; from dq_dagster import build_dq_definitions; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert "dq_dagster.integrations.dagster.definitions" in imported
    assert "numpy" not in imported
    assert not {f"dq_dagster.{name}" for name in ("history.store", "monitoring.run", "diffing.run")} & set(
        imported
    )
