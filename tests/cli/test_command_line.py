import csv
import dataclasses
import json
import os
import pty
import select
import subprocess
import sys

import pytest

from tests.support.site import PROGRAMS, H, day

DAY = ("--start", day(28), "--end", day(29))


@pytest.fixture
def shop(duck):
    duck.daily("orders", [*H, 41])
    duck.daily("users", [*H, 100])
    duck.monitor("orders", time_filter="at", columns=[])
    duck.monitor("users", time_filter="at")
    return duck


def test_the_summary_says_what_is_wrong_where_and_by_how_much(shop):
    shop.sql(f"""update users set amount = amount * 100 where "at" >= '{day(28)}'""")
    shop.monitor("gone")
    lines = shop.dq("run", *DAY, "--as-of", f"{day(28)}T12:00+00:00", "--select", "gone").stdout.splitlines()
    assert lines[0] == "✗ gone  could not be measured"

    lines = shop.dq("run", *DAY, "--select", "orders", "users").stdout.splitlines()
    assert lines[0] == "! orders"
    assert lines[1].startswith("  Mon 2 Feb 2026  41 rows; ")
    assert lines[4].startswith("  Mon 2 Feb 2026  amount averages 1,200; ")
    assert "(also its " in lines[4]
    assert lines[5:] == ["", "2 tables: 2 with warnings"]


def test_json_is_one_strict_document(shop):
    finished = shop.dq("run", *DAY, "--json")
    document = json.loads(finished.stdout, parse_constant=pytest.fail)
    [finding] = document["findings"]

    assert finished.stderr == ""
    assert [(table["id"], table["status"]) for table in document["tables"]] == [
        ("model.shop.orders", "warn"),
        ("model.shop.users", "pass"),
    ]
    assert document["tables"][0]["windows"][0]["end"] == "2026-02-03T00:00:00+00:00"
    assert finding["window_start"] == "2026-02-02T00:00:00+00:00"
    assert [
        finding[key] for key in ("table", "kind", "severity", "column", "metric", "dimension", "value")
    ] == [*("orders", "anomaly", "warn", None, "row_count", None, 41)]
    assert 41 < finding["expected_low"] < 100 < finding["expected_high"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 0),
        (["--fail-on", "warn"], 1),
        (["--vars", "{dq:rules: [{metric: row_count, min: 50}]}"], 1),
        (["--vars", "{dq:rules: [{metric: row_count, min: 50}]}", "--fail-on", "never"], 0),
        (["--vars", "{dq:where: nonsense}", "--fail-on", "never"], 2),
    ],
)
def test_exit_codes(shop, arguments, code):
    assert shop.dq("run", *DAY, *arguments).returncode == code


def test_a_run_that_cannot_start_says_why_without_a_traceback(shop):
    finished = shop.dq("run", "--json", "--start", day(2), "--end", day(1))

    assert finished.returncode == 2
    assert finished.stderr == f"Error: {json.loads(finished.stdout)['error']}\n"
    assert "must be after --start" in finished.stderr


def test_a_dry_run_prints_sql_that_runs(shop):
    sql = shop.dq("run", *DAY, "--dry-run", "--select", "orders").stdout
    _undated, metrics, *profiles = map(shop.sql, sql.split(";\n\n"))

    assert [row[1] for row in sorted(metrics)] == [*H, 41]
    assert sum(row[2] for rows in profiles for row in rows if row[1] == 0) == sum(H) + 41
    assert not shop.metrics()


def test_a_terminal_gets_a_progress_bar(shop):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "1"}
    subprocess.run(
        shop.command("run", *DAY, "--json"),
        stdout=subprocess.PIPE,
        stderr=theirs,
        env=environment,
        check=True,
    )

    shown = b""
    while select.select([ours], [], [], 0.1)[0]:
        shown += os.read(ours, 100_000)
    assert b"2 of 2 tables" in shown


def test_metrics_as_json_csv_and_text(duck):
    duck.table("t", 'ts timestamp, "=cmd" int', [(f"{day(0)} 12:00", 7)])
    duck.monitor("t", time_filter="ts", time_zone="Europe/Berlin")
    assert json.loads(duck.dq("metrics", "--json").stdout) == []
    duck.run_day(0)

    assert {
        **{
            "table": "t",
            "table_id": "model.shop.t",
            "column": "=cmd",
            "metric": "avg",
            "dimension": None,
            "value": 7,
        },
        **{"window_start": "2026-01-05T00:00:00+01:00", "window_end": "2026-01-06T00:00:00+01:00"},
    } in json.loads(duck.dq("metrics", "--json").stdout)
    rows = {
        (row["column"], row["metric"]): row["value"]
        for row in csv.DictReader(duck.dq("metrics", "--csv").stdout.splitlines())
    }
    assert (rows["'=cmd", "avg"], rows["'=cmd", "stddev"], rows["", "row_count"]) == ("7.0", "", "1.0")
    assert "row_count 1 · freshness 11 hours" in duck.dq("metrics").stdout


def test_a_backtest_counts_alerts_and_leaves_the_history_alone(duck):
    duck.daily("t", [*H, 10, 10, *H[:7], 0, 100])
    duck.monitor("t", time_filter="at", columns=[])
    document = json.loads(duck.dq("backtest", "--as-of", day(39), "--json").stdout)
    quieter = duck.dq(
        "backtest", "--as-of", day(39), "--vars", "{dq:anomaly_detector: {direction: up}}"
    ).stdout

    assert document["tables"][0]["alerts"] == 2
    assert ["t", "1", "1"] in [line.split()[:3] for line in quieter.splitlines()]
    assert not (duck.folder / ".dq").exists()


def test_python_results_are_frozen_and_convert_to_pandas(shop):
    result = shop.run(start=day(28), end=day(29))

    assert result.to_pandas()[["table", "value"]].to_numpy().tolist() == [["orders", 41]]
    assert shop.metrics(select="orders").to_pandas().query("metric == 'row_count'").value.tolist() == [*H, 41]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.findings[0].value = 0


def test_help_loads_nothing_heavy():
    script = "import sys, dq_dagster, dq_dagster.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()

    assert not {"dagster", "dbt", "pandas", "numpy", "sqlalchemy", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("dq ba", "plain,backtest"), ("dq run --fail-on w", "plain,warn"), ("dq diff --base t", "file,t")],
)
def test_the_shell_completes_commands_choices_and_paths(typed, offered):
    words = {"COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" ")), "_DQ_COMPLETE": "bash_complete"}
    assert subprocess.check_output([PROGRAMS / "dq"], env=os.environ | words, text=True).split() == [offered]
