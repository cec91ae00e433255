"""How much is read: the ranges of a dry run, partition pruning, and estimates in place of exact counts."""

import json
import re

import pytest

import dq_dagster
from benchmarks.scale import bytes_read
from dq_dagster.rendering.diff.markdown import diff_markdown
from tests.support.queries import plan_of
from tests.support.site import H, day

pytest_plugins = ["tests.support.branch"]


def test_a_dry_run_shows_the_look_back_of_a_first_run_and_scans_nothing(duck, sent):
    duck.daily("t", H)
    duck.monitor("t", time_filter="at", time_zone="Asia/Tokyo", anomaly_detector="z_score")
    duck.monitor("whole", node={"relation_name": "main.t"})
    clock = f"{day(28)}T12:00"
    whole, table = sorted(duck.run(as_of=clock, dry_run=True).to_dict()["tables"], key=lambda t: t["id"])[
        ::-1
    ]
    script = duck.dq("run", "--as-of", clock, "--dry-run").stdout

    assert [sql.splitlines()[1].split()[0] for sql in sent] == ["describe"] * 2
    unwatched = {"watched_windows": 0, "counted_ranges": [], "has_new_code": False}
    assert whole["scan"] == {
        "whole_table": True,
        "ranges": [],
        "windows": 1,
        "look_back_windows": 0,
        **unwatched,
    }
    assert table["scan"] == {
        "whole_table": False,
        "ranges": [{"start": f"{day(-3)}T00:00:00+09:00", "end": f"{day(28)}T00:00:00+09:00"}],
        "windows": 31,
        "look_back_windows": 30,
        **unwatched,
    }
    assert script.splitlines()[:2] == [
        f"-- t: scans {day(-3)} 00:00 to {day(28)} 00:00 Asia/Tokyo in 2 queries: "
        "31 windows, of which 30 for the look-back",
        "-- whole: scans the whole table in 2 queries",
    ]
    duck.run(as_of=clock)
    later = json.loads(duck.dq("run", "--as-of", f"{day(29)}T12:00", "--dry-run", "--json", "-s", "t").stdout)
    assert later["tables"][0]["scan"]["look_back_windows"] == 0


@pytest.fixture
def partitioned(served):
    """A partition for each day. The last with rows is day 27."""
    served.sql(
        'create table t ("at" timestamp, id int, amount float8, country text) partition by range ("at")'
    )
    bounds = (
        f"t_{at + 10} partition of t for values from ('{day(at)}') to ('{day(at + 1)}')"
        for at in range(-10, 40)
    )
    served.sql("; ".join(f"create table {bound}" for bound in bounds))
    served.daily("t", H)
    served.monitor("t", time_filter="at", anomaly_detector="z_score")
    return served


def days_read(site, statements):
    plans = [str(plan_of(site, sql)) for sql in statements if "pg_attribute" not in sql]
    days = [sorted({int(number) - 10 for number in re.findall(r" on t_(\d+)", plan)}) for plan in plans]
    # Counting the rows without a time reads no day's partition.
    return list(filter(None, days))


def test_only_the_partitions_that_are_needed_are_read(partitioned, sent):
    partitioned.run_day(26)
    # The look-back begins before the table does, so earlier rows are looked for.
    assert days_read(partitioned, sent) == [list(range(-4, 27)), list(range(-10, -4))]
    sent.clear()
    for offset in (27, 28):
        partitioned.run_day(offset)

    # An empty day's freshness is found in the last day that had rows.
    assert days_read(partitioned, sent) == [[27], [28], [27]]
    assert partitioned.values(28)[None, "freshness"] == 36 * 3600


def test_freshness_looks_further_back_when_the_known_rows_are_gone(site):
    site.daily("t", H)
    site.monitor("t", time_filter="at", anomaly_detector="z_score")
    site.run_day(27)
    site.sql(f"""delete from t where "at" >= '{day(20)}'""")
    site.run_day(28)

    assert site.values(28)[None, "freshness"] == (9 * 24 + 12) * 3600


def test_estimates_are_opt_in_labelled_and_have_their_own_baseline(duck, sent):
    duck.daily("t", H)
    settings = {
        "time_filter": "at",
        "metrics": {
            "column": {"id": ["distinct_values"], "amount": [{"distinct_values": {"name": "prices"}}]}
        },
        "rules": [
            {"metric": "distinct_values", "column": "id", "max": 10},
            {"metric": "prices", "column": "amount", "max": 1},
        ],
    }
    duck.monitor("t", **settings)
    duck.run_day(26)
    assert not any("approx" in sql for sql in sent)
    duck.monitor("t", approximate=True, **settings)
    found = {finding.metric: finding.message for finding in duck.run_day(27).findings}

    assert "approx_count_distinct" in "".join(sent)
    assert re.match(r"id has about \d+ distinct values", found["approx_distinct_values"])
    assert found["approx_prices"].startswith("approx_prices of amount is")
    assert ("id", "distinct_values") not in duck.values(27)
    # The look-back was estimated too, and what had been counted stays.
    assert duck.values(26)["id", "distinct_values"] == 50
    assert duck.values(26)["id", "approx_distinct_values"] == pytest.approx(50, rel=0.3)


def test_a_profile_says_which_of_its_figures_are_estimates(branch):
    rows = [(at, at % 100) for at in range(400)]
    branch.tables("id int, a int", rows, [(at, a // 2) for at, a in rows], diff_key="id")
    assert dq_dagster.diff(**branch.options())["t"].profiles["a"].current.approximate == ()
    result = dq_dagster.diff(**branch.options(), vars={"dq:approximate": True}, samples=1)
    profile = result["t"].profiles["a"].current
    has_estimates = branch.site.engine != "postgres"

    assert (profile.distinct, profile.median) == pytest.approx((50, 24.5), rel=0.3)
    assert profile.approximate == ("distinct", "median") * has_estimates
    assert profile.is_unique is (None if has_estimates else False)
    assert ("approx. distinct" in diff_markdown(result).replace("\\", "")) is has_estimates


def test_the_profile_adds_one_read_and_watching_the_past_at_most_two_to_a_table_of_20_columns():
    assert all(3 * own < total <= 4 * own for own, total in bytes_read.measure(rows=8_000, days=40, runs=4))


def test_a_dry_run_shows_the_watch(orders, sent):
    orders.load()
    table = orders.run(dry_run=True)
    sent.clear()
    orders.run()

    assert (table.scan.windows, table.scan.watched_windows) == (1, 30)
    assert [(start.date(), end.date()) for start, end in table.scan.counted_ranges] == [(day(15), day(45))]
    assert tuple(sql.partition("\n")[2] for sql in sent[1:]) == table.sql
