"""A change of code is named if it came after the last good window and can reach the finding."""

import re
from itertools import count

import pytest

import dq_dagster
from dq_dagster.history import History
from dq_dagster.monitoring.lineage_causes import LineageCauses
from dq_dagster.project.context import RunContext
from tests.support.lineage import MART, RULES, STAGING, Pipeline
from tests.support.site import day

IN_CENTS = STAGING.replace("amount as", "amount * 100 as")


@pytest.fixture
def shop(duck):
    return Pipeline(duck)


def test_a_change_upstream_is_named_with_the_commit_that_made_it(shop):
    shop.commit("Begin")
    assert shop.run(0) == []
    shop.model("stg", IN_CENTS)
    commit = shop.commit("Convert cents")
    shop.model("stg", IN_CENTS.replace("country", "upper(country) as country"))
    shop.commit("Shout")
    shop.model("stg", "-- In cents\n" + IN_CENTS.replace("country", "upper(country) as country"))

    [cause] = shop.causes(1, "code")
    assert (cause.table, cause.commit) == ("stg", commit)
    assert cause.message == (
        f"stg changed since the last good window ({commit}, 'Convert cents'), and that can alter total"
    )
    assert shop.causes(2, "code") == [cause]


@pytest.mark.parametrize("history", ["no git", "uncommitted", "shallow"])
def test_a_commit_that_is_not_known_is_not_guessed(shop, history):
    first = history != "no git" and shop.commit("Begin")
    shop.run(0)
    shop.model("stg", IN_CENTS)
    if history == "shallow":
        shop.commit("Convert cents")
        shop.site.write("other.sql", "")
        shop.commit("Something else")
        shop.site.write(".git/shallow", shop.site.git("rev-parse", "HEAD"))
        assert first not in shop.site.git("log")

    assert [(cause.table, cause.commit) for cause in shop.causes(1, "code")] == [("stg", None)]


@pytest.mark.parametrize(
    "code",
    [
        STAGING.replace("country", "lower(country) as country"),
        STAGING.replace("country", "country, 1 as added"),
        "/* It's tidy now. */\n" + STAGING.replace("select", "SELECT\n   ") + " -- done",
        'with r as (select * from {{ ref("raw") }}) select r."at", r.id, r.amount as cents, r.country from r',
    ],
)
def test_a_change_that_cannot_reach_the_column_is_not_named(shop, code):
    shop.run(0)
    shop.model("stg", code)
    shop.model("sibling", IN_CENTS)
    shop.spoil(1)

    assert shop.causes(1, "code") == []


def test_of_code_that_cannot_be_followed_any_real_change_is_named(shop):
    opaque = STAGING.replace("amount", "{{ unknown_macro(1) }}")
    shop.model("stg", opaque, built=STAGING)
    shop.run(0)
    shop.spoil(1)
    shop.spoil(2)
    shop.model("stg", f"{{# A note #}}\n{opaque}", built=STAGING)
    assert shop.causes(1, "code") == []
    shop.model("stg", opaque.replace("1", "2"), built=STAGING)
    assert [cause.table for cause in shop.causes(2, "code")] == ["stg"]


def test_a_filter_can_alter_the_rows_but_a_formula_cannot(shop):
    shop.run(0)
    shop.model("stg", STAGING.replace("amount as", "amount * 2 as"))
    shop.model("mart", f"{MART} where id < 2", rules=RULES)

    assert [(cause.table, cause.column) for cause in shop.causes(1, "code")] == [("mart", None)]


def test_a_change_before_the_last_good_window_is_not_named(shop):
    shop.run(0)
    shop.model("stg", STAGING.replace("amount as", "amount * 2 as"))
    shop.run(1)
    shop.spoil(2)

    assert shop.causes(2, "code") == []


def test_a_change_after_the_trouble_began_is_not_blamed_for_its_first_window(shop):
    shop.spoil(1)
    shop.run(0, 2)
    shop.model("stg", STAGING.replace("amount as", "amount * 1 as"))

    assert shop.causes(1, "code") == []


def test_a_fix_is_not_blamed_for_the_next_fault(shop):
    shop.run(0)
    shop.model("stg", IN_CENTS)
    assert shop.causes(1, "code")
    shop.model("stg", STAGING)
    assert shop.run(1) == []
    shop.spoil(2)

    assert shop.causes(2, "code") == []


def test_the_macro_that_can_alter_the_column_is_named_and_no_other(shop):
    code = STAGING.replace("amount", "{{ money('amount') }}").replace(
        "country", "{{ tidy('country') }} as country"
    )
    shop.macro("money", "{{ x }}")
    shop.macro("tidy", "{{ x }}")
    shop.model("stg", code, built=STAGING)
    shop.commit("Begin")
    shop.run(0)
    shop.macro("money", "{{ x }} * 100")
    shop.model("stg", code, built=IN_CENTS)
    commit = shop.commit("Scale")
    shop.macro("tidy", "trim({{ x }})")
    shop.commit("Trim")

    [cause] = shop.causes(1, "code")
    assert cause.message.startswith(
        f"macro money, which stg uses, changed since the last good window ({commit}"
    )


@pytest.mark.parametrize(("before", "is_passed"), [({"rate": 1}, False), ({}, False), ({"rate": 1}, True)])
def test_a_var_is_code(shop, before, is_passed):
    code = (
        STAGING.replace("amount as", "amount * {{ var('rate', 1) }} as") + " where '{{ var('day', 0) }}' > ''"
    )
    shop.site.configure(vars={**before, "unread": 1})
    shop.model("stg", code, built=STAGING)
    shop.commit("Begin")
    shop.run(0, vars={"day": str(day(0))})
    shop.site.configure(vars={"rate": 100 if not is_passed else 1, "unread": 2})
    shop.model("stg", code, built=IN_CENTS)
    commit = shop.commit("Raise the rate")

    [cause] = shop.causes(1, "code", vars={"day": str(day(1)), **({"rate": 100} if is_passed else {})})
    assert (cause.through, cause.column, cause.commit) == (
        ("var rate",),
        "total",
        None if is_passed else commit,
    )


def test_a_change_that_only_incremental_runs_see_is_named(shop):
    def declare(condition):
        code = f"{STAGING} {{% if is_incremental() %}} where {condition} {{% endif %}}"
        shop.model(
            "stg",
            code,
            built=f"{STAGING} where {condition}",
            node={"config": {"materialized": "incremental"}},
        )

    declare("id >= 0")
    shop.run(0)
    declare("id < 2")

    assert [cause.table for cause in shop.causes(1, "code")] == ["stg"]


def test_an_incremental_model_that_reads_itself_is_followed_column_by_column(shop):
    code = MART + ' {% if is_incremental() %} where "at" > (select max("at") from {{ this }}) {% endif %}'
    shop.model("mart", code, built=MART, rules=RULES, node={"config": {"materialized": "incremental"}})
    shop.run(0)
    shop.model("stg", STAGING.replace("country", "lower(country) as country"))
    shop.spoil(1)

    assert shop.causes(1, "code") == []


def test_why_names_the_code_behind_a_move_that_no_run_has_seen(shop):
    shop.run(0, 5)
    shop.model("stg", STAGING.replace("amount as", f"""amount * (1 + ("at" >= '{day(5)}')::int) as"""))

    def changed_tables(offset):
        why = dq_dagster.why("mart", window=day(offset), metric="avg", column="total", **shop.site.options())
        return [cause.table for cause in why.findings[0].causes if cause.kind == "code"]

    assert (changed_tables(5), changed_tables(4)) == (["stg"], [])


def test_reading_sql_ends_when_its_time_is_used_up(shop, monkeypatch):
    monkeypatch.setattr("time.thread_time", count(step=3600).__next__)
    shop.watch("raw", [{"metric": "max", "column": "amount", "max": 100}])
    shop.spoil(0)
    mart, raw = sorted(
        shop.site.run(start=day(0), end=day(1), threads=1).tables, key=lambda table: table.name
    )

    assert (raw.status, mart.status) == ("fail", "fail")
    assert any("raise the var dq:explain_timeout" in note for note in mart.notes)


def test_a_schema_change_names_the_model_that_dropped_the_column(shop):
    passes_all = 'select *, cents as total from {{ ref("stg") }}'
    shop.model("mart", passes_all, rules=RULES)
    shop.run(0)
    shop.model("stg", STAGING.replace(", country", ""))
    shop.model("mart", passes_all, rules=RULES)

    [finding] = shop.run(1)
    assert (finding.kind, finding.column) == ("schema_change", "country")
    assert [cause.table for cause in finding.causes] == ["stg"]


def test_one_setting_turns_explaining_off(shop):
    shop.run(0)
    shop.model("stg", IN_CENTS)

    assert [finding.causes for finding in shop.run(1, vars={"dq:explain": False})] == [()]


def test_a_failure_to_explain_costs_neither_the_finding_nor_its_alert(shop, pager, monkeypatch):
    pager()
    monkeypatch.setattr(LineageCauses, "add_to", lambda *_: 1 / 0)
    shop.spoil(0)
    table = shop.site.run_day(0)

    assert (table.status, len(table.findings)) == ("fail", 1)
    assert "Causes may be missing: an unexpected ZeroDivisionError; see the log." in table.notes
    assert pager() == [[("mart", "opened")]]


def test_the_history_keeps_no_secret_of_the_code_and_still_tells_what_changed(shop):
    def declare(salt, key):
        hashed = f"""md5(id || '{{{{ var('salt') }}}}' || '{{{{ var('pepper', 'okapi-2') }}}}' || {key})"""
        code = STAGING.replace("country", f"{hashed} as country") + " -- ask okapi@example.com"
        hook = {"unrendered_config": {"pre-hook": "create secret (key 'okapi/3')"}}
        shop.site.configure(vars={"salt": salt})
        shop.model("stg", code, built=STAGING, node=hook)

    declare("okapi-1", 73519046)
    shop.run(0)
    declare("okapi-4", "'okapi5'")
    shop.spoil(1)

    assert shop.causes(1, "code") == []
    with History.open(RunContext.of(**shop.site.options())) as history, history.reading() as tx:
        stored = [tx.code.read(revision) for revision in (1, 2)]
    assert "var.salt" in stored[0]
    assert stored[0] != stored[1]
    assert not re.search("okapi|73519046", str(stored))


def test_code_is_followed_although_its_words_have_left_the_project(shop):
    shop.site.sql("alter table raw add column legacy_note text")
    note = (
        "case when legacy_note is distinct from 'obsolete' then coalesce(legacy_note, 'none') end as remark"
    )
    shop.model("stg", STAGING.replace("country", f"country, {note}"))
    shop.commit("Begin")
    shop.run(0)
    shop.model("stg", STAGING.replace("country", f"country, {note.replace('none', 'nothing')}"))
    shop.commit("Reword")
    shop.model("stg", STAGING)
    shop.spoil(1)
    assert shop.causes(1, "code") == []

    shop.model("stg", IN_CENTS)
    commit = shop.commit("Convert cents")
    assert [cause.commit for cause in shop.causes(2, "code")] == [commit]
