"""Which of production's monitors a branch would trip."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import dq_dagster
from dq_dagster.monitoring.stages.judge import judge_table
from dq_dagster.rendering.diff.markdown import diff_markdown
from dq_dagster.rendering.diff.sentences import facts, headline
from tests.support.branch import Branch
from tests.support.site import Site, day

pytest_plugins = ["tests.support.branch"]

DAYS = 42
WATCHED = {"monitored": True, "time_filter": "seen", "diff_key": "id", "diff_monitor_periods": 5}
NO_NULLS = {"metric": "nulls_count", "column": "price", "max": 0}
LAST_DAY = f"seen >= '{day(DAYS - 1)}'"


def orders(price="price", where="true", days=DAYS):
    """Forty rows a day, which end long before today."""
    return f"""
        select id, seen, cast({price} as float8) as price, country from (
            select n as id, timestamp '{day(0)} 01:00'
                    + cast(floor(n / 40.0) as int) * interval '1 day' + n % 40 * interval '30 minute' as seen,
                10 + n % 7 as price, case when n % 4 = 0 then 'NZ' else 'DE' end as country
            from generate_series(0, {40 * days - 1}) as numbers(n)
        ) as made where {where}"""


def tripped(model):
    return {(finding.kind, finding.column, finding.metric) for finding in model.monitors}


def said(model, **options):
    return "\n".join(f"{label}: {text}" for label, text in facts(model, **options))


def test_a_change_to_all_of_the_past_trips_and_nothing_is_stored(branch):
    branch.build("t", orders(), orders("price * 100"), monitored=True, time_filter="seen")
    result = branch.diff()
    model = result["t"]

    assert ("anomaly", "price", "avg") in tripped(model)
    assert {finding.window_start.date() for finding in model.monitors} == {day(DAYS - 1)}
    assert (model.monitor_check.status, model.monitor_check.tripped_windows) == ("tripped", 14)
    assert headline(result) == "t differs; monitors would trip in t"
    [finding, *_] = result.to_dict()["models"][0]["monitors"]
    assert (finding["id"], finding["message"]) == (model.monitors[0].id, model.monitors[0].message)
    assert not list(branch.site.folder.rglob("history.db"))


@pytest.mark.parametrize(
    "settings",
    [
        {"dimensions": ["country"]},
        {"time_gradient": "hour"},
        {"anomaly_detector": {"name": "z_score"}},
    ],
)
def test_bands_learnt_at_once_are_those_of_each_window_by_itself(duck_branch, monkeypatch, settings):
    pairs = []

    def judge_both_ways(measurement, project_settings, clock, learn):
        both = [judge_table(measurement, project_settings, clock, way) for way in (learn, None)]
        pairs.append([judgement.result.windows[0] for judgement in both])
        return both[0]

    monkeypatch.setattr("dq_dagster.monitoring.trial.judge_table", judge_both_ways)
    noisy, days = "price + id * id % 101 / 9.0", 200
    base = orders(noisy, f"id * id % 13 > 2 and cast(seen as date) <> '{day(days - 6)}'", days)
    changed = f"""
        select id, seen, price, case when id % 8 = 0 then 'FR' else country end as country
        from ({orders(f"({noisy}) * (1 + id // 80 % 2 * 50)", f"cast(seen as date) <> '{day(days - 3)}'", days)})"""
    duck_branch.build("t", base, changed, **{**WATCHED, "diff_monitor_periods": 10, **settings})

    assert duck_branch.diff()["t"].monitor_check.status == "tripped"
    assert len(pairs) > 10
    for at_once, alone in pairs:
        assert (at_once.anomalies, at_once.findings) == (alone.anomalies, alone.findings)
        np.testing.assert_array_equal(at_once.record.bands, alone.record.bands)


def test_a_harmless_change_trips_nothing_and_says_on_what_that_rests(duck_branch):
    changed = f"select *, 1 as extra from ({orders('price + case when id = 1670 then 0.01 else 0 end')})"
    duck_branch.build("t", orders(), changed, **WATCHED)
    model = duck_branch.diff()["t"]

    assert (model.verdict, model.monitors, model.monitor_check.status) == ("different", (), "passed")
    assert "none would trip in the newest 5 days" in said(model)


def test_the_branch_is_held_to_productions_rules_but_not_blamed_for_its_faults(duck_branch):
    already_broken = {"metric": "max", "column": "price", "max": 12}
    changed = orders("case when id = 1500 then null else price end")
    duck_branch.build("t", orders(), changed, **WATCHED, rules=[NO_NULLS, already_broken])
    duck_branch.current["model.shop.t"]["config"]["meta"] = {"dq_diff_key": "id"}
    model = duck_branch.diff()["t"]
    rules = [finding for finding in model.monitors if finding.kind == "rule"]

    assert [(each.metric, each.window_start.date()) for each in rules] == [("nulls_count", day(37))]
    assert "14 findings that the base raises too" in said(model)


@pytest.mark.parametrize(("price", "is_tripped"), [("price + 1", False), ("price * 100", True), ("0", True)])
def test_a_fault_of_the_base_trips_only_if_the_branch_makes_it_far_worse(duck_branch, price, is_tripped):
    rules = [{"metric": "max", "column": "price", "min": 5, "max": 12}]
    duck_branch.build("t", orders(), orders(price), **WATCHED, rules=rules)

    assert (("rule", "price", "max") in tripped(duck_branch.diff()["t"])) == is_tripped


def test_the_branch_cannot_loosen_productions_settings_through_a_var(duck_branch):
    site = duck_branch.site
    duck_branch.build("t", orders(), orders("price * 100"), **WATCHED)
    site.git("init", "--initial-branch=main")
    site.git("add", "dbt_project.yml")
    site.git("commit", "--no-gpg-sign", "-m", "Begin")
    site.git("switch", "-c", "looser")
    site.configure(vars={"dq:default_metrics": ["table_metrics"]})
    site.git("commit", "--no-gpg-sign", "-am", "Measure nothing")

    assert ("anomaly", "price", "avg") in tripped(duck_branch.diff()["t"])


def test_a_segment_that_stops_trips_and_markdown_names_it_only_with_samples(duck_branch):
    duck_branch.build("t", orders(), orders(where="country <> 'NZ'"), **WATCHED, dimensions=["country"])
    duck_branch.declare("t", **WATCHED, dimensions=["country"])
    result = duck_branch.diff()

    assert {"country": "NZ"} in [finding.dimension for finding in result["t"].monitors]
    assert "NZ" not in diff_markdown(result)
    assert "NZ" in said(result["t"], names_values=True)


def test_a_category_that_the_branch_renames_trips_without_a_setting(duck_branch):
    duck_branch.build("t", orders(), orders().replace("'NZ'", "'AU'"), **WATCHED)
    duck_branch.declare("t", **WATCHED)
    result = duck_branch.diff()

    assert "country = 'AU' is new" in said(result["t"], names_values=True)
    assert "country has a value that is new" in diff_markdown(result)
    assert not {"AU", "NZ"} & set(re.findall(r"\w+", diff_markdown(result)))


def test_a_column_that_the_branch_makes_private_shows_no_value(duck_branch):
    duck_branch.build("t", orders(), orders("price * 100"), **WATCHED)
    duck_branch.current["model.shop.t"]["config"]["meta"] = {"dq_private_columns": ["price"]}
    model = duck_branch.diff()["t"]

    assert model.monitor_check.windows == 14
    assert not {"min", "max", "avg", "sum"} & {finding.metric for finding in model.monitors}


def test_a_removed_column_trips_even_if_the_rules_can_no_longer_be_applied(duck_branch):
    duck_branch.build("t", orders(), f"select id, seen from ({orders()})", **WATCHED, rules=[NO_NULLS])
    model = duck_branch.diff()["t"]

    assert tripped(model) == {("schema_change", "price", None), ("schema_change", "country", None)}
    assert "not all were checked: rules: " in said(model)


def test_until_leaves_a_fault_in_newer_rows_out(duck_branch):
    noon = f"{day(DAYS - 1)} 12:00"
    changed = orders(f"case when seen >= '{noon}' then null when id = 0 then 11 else price end")
    duck_branch.build("t", orders(), changed, **WATCHED, rules=[NO_NULLS])

    assert ("rule", "price", "nulls_count") in tripped(duck_branch.diff()["t"])
    assert duck_branch.diff(until=noon)["t"].monitor_check.status == "passed"


def test_a_table_that_is_measured_whole_is_held_to_its_rules(duck_branch):
    rules = [{"metric": "row_count", "max_change_percent": 10}]
    duck_branch.build("halved", orders(), orders(where="id % 2 = 0"), monitored=True, rules=rules)
    duck_branch.build("dearer", orders(), orders("price * 100"), monitored=True, rules=rules)
    result = duck_branch.diff()

    assert tripped(result["halved"]) == {("rule", None, "row_count")}
    assert result["dearer"].monitor_check.status == "not_checked"


def test_what_could_not_be_checked_is_never_passed(duck_branch):
    duck_branch.build("young", orders(days=3), orders("price * 100", days=3), **WATCHED)
    duck_branch.build("failed", orders(), orders("price"), **WATCHED)
    duck_branch.build("off", orders(), orders("price * 100"), **{**WATCHED, "diff_monitor_periods": 0})
    duck_branch.build("large", orders(), orders("price * 100"), **WATCHED, diff_max_rows=10)
    duck_branch.build("empty", orders(where="false"), orders(), **WATCHED)
    duck_branch.statuses["model.shop.failed"] = "error"
    duck_branch.checklist({"params": {"select": "young"}, "expect": "no_monitor_trips"})
    result = duck_branch.diff()

    assert {model.monitor_check.status for model in result.models} == {"not_checked"}
    assert "the monitors of " in headline(result)
    assert (result.checks[0].status, result.exit_code()) == ("failed", 1)
    assert "could not be checked" in result.checks[0].reason


def test_they_can_be_left_out_unless_the_checklist_expects_them(duck_branch):
    duck_branch.build("t", orders(), orders("price * 100"), **WATCHED)
    duck_branch.build("fine", orders(), orders("price + 0"), **WATCHED)
    duck_branch.build("unwatched", "select 1 as n", "select 2 as n")
    duck_branch.checklist(
        *({"params": {"model": name}, "expect": "no_monitor_trips"} for name in ("t", "fine", "unwatched")),
        {"params": {"select": "unwatched"}, "expect": "no_monitor_trips"},
        {"params": {"model": "t"}, "expect": {"max_changed_percent": 100, "no_monitor_trips": True}},
    )
    result = duck_branch.diff(monitors=False)

    assert (result["t"].monitors, result["t"].monitor_check.status) == ((), "not_checked")
    assert result["unwatched"].monitor_check is None
    assert [check.status for check in result.checks] == ["failed", "passed", "failed", "skipped", "failed"]


def test_a_table_is_held_to_the_branchs_build_of_the_table_that_it_matches(duck_branch):
    rules = [{"metric": "sum", "column": "price", "matches": {"table": "ledger"}}]
    duck_branch.build("ledger", orders(), orders("price + 0.01"), **WATCHED)
    duck_branch.build("t", orders(), orders("price + 0"), **WATCHED, rules=rules)
    result = duck_branch.diff()

    assert (result["t"].verdict, tripped(result["t"])) == ("same", {("rule", "price", "sum")})
    assert "Trips:" in diff_markdown(result)

    duck_branch.build("ledger", orders(where="id < 1660"), orders(), **WATCHED)
    duck_branch.build("t", orders(where="id < 1660"), orders(), **WATCHED, rules=rules)
    assert duck_branch.diff(until="auto")["t"].monitor_check.status == "passed"


def run_production(branch, **options):
    project = branch.options()["project_dir"]
    manifest = project / "target-base" / "manifest.json"
    dq_dagster.monitor(project_dir=project, manifest=manifest, start=day(0), end=day(DAYS), **options)


@pytest.mark.parametrize("name", ["t", "renamed"])
def test_productions_history_gives_a_past_that_its_table_has_lost(duck_branch, name, monkeypatch):
    duck_branch.build("t", orders(), orders("price * 100"), **WATCHED)
    run_production(duck_branch, target="prod")
    duck_branch.site.sql(f"delete from prod.t where not {LAST_DAY}; delete from main.t where not {LAST_DAY}")
    if name != "t":
        node = duck_branch.current.pop("model.shop.t")
        duck_branch.current[f"model.shop.{name}"] = {**node, "unique_id": f"model.shop.{name}", "name": name}
    store = duck_branch.site.folder / ".dq" / "history.db"
    before = store.read_bytes()
    monkeypatch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
    model = duck_branch.diff()[name]

    assert model.monitor_check.has_history
    assert ("anomaly", "price", "avg") in tripped(model)
    assert {finding.table for finding in model.monitors} == {name}
    assert store.read_bytes() == before


def test_a_table_that_is_measured_whole_is_judged_by_its_history_however_old(duck_branch):
    duck_branch.build("t", orders(), orders("price * 100"), monitored=True)
    project = duck_branch.options()["project_dir"]
    for offset in range(15):
        dq_dagster.monitor(
            project_dir=project, manifest=project / "target-base/manifest.json", as_of=day(offset)
        )

    assert ("anomaly", "price", "avg") in tripped(duck_branch.diff()["t"])


def test_a_store_of_an_earlier_format_is_neither_read_nor_upgraded(duck_branch, monkeypatch):
    duck_branch.build("t", orders(), orders("price * 100"), **WATCHED)
    store = duck_branch.site.folder / "old.db"
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript("create table dq_version as select '0003' as version_num")
    before = store.read_bytes()
    monkeypatch.setenv("DAGSTER_CLOUD_IS_BRANCH_DEPLOYMENT", "1")
    check = duck_branch.diff(store=f"sqlite:///{store}")["t"].monitor_check

    assert (check.status, check.has_history, store.read_bytes()) == ("tripped", False, before)


def test_across_two_files_a_developers_history_is_not_taken_for_productions(duck, tmp_path):
    branch = Branch(duck, Site(tmp_path / "production"))
    branch.build("t", orders(), orders("price * 100"), **WATCHED)
    run_production(branch, target="dev")
    model = branch.diff()["t"]

    assert not model.monitor_check.has_history
    assert ("anomaly", "price", "avg") in tripped(model)
