"""A cause reaches every screen, as text, and goes when its column becomes private."""

import json
from dataclasses import replace

import dagster as dg
import pytest

from dq_dagster.model.cause import CodeCause, HoursCause, SegmentCause, UpstreamCause
from dq_dagster.model.finding import Finding, Unusual, UnusualShare
from dq_dagster.rendering.incident_list import incident_list
from dq_dagster.rendering.terminal import as_plain_text, run_summary
from dq_dagster.wording.numbers import Unit
from tests.support.alerts import incidents, notify
from tests.support.dagster import execute, stand_in_definitions
from tests.support.lineage import STAGING, Pipeline
from tests.support.report import Report, evening
from tests.support.services import words
from tests.support.site import day

SUBJECT = "<b>[red]*Cents* <!channel> & `more`"
SEGMENT = SegmentCause(
    where={"country": "DE", "app": None}, share=0.934, deviation="missing_rows", sql="select 1"
)
HOURS = HoursCause(start=evening(0), end=evening(0).replace(hour=22), share=0.999, deviation="fall")
CODE = CodeCause(table="stg", table_id="model.shop.stg")
UPSTREAM = UpstreamCause(table="raw", table_id="model.shop.raw")
FINDING = Finding(
    table="t",
    table_id="t",
    kind="anomaly",
    severity="warn",
    metric="row_count",
    detail=Unusual(unit=Unit.COUNT),
)


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        ({}, ()),
        ({"spread_evenly_over": ("country", "app")}, ("Where: it is spread evenly over country and app",)),
        ({"causes": (HOURS,)}, ("Where: 99% of the fall is in rows from 18:00 to 22:00",)),
        (
            {"causes": (SEGMENT, replace(HOURS, is_empty=True), CODE, UPSTREAM)},
            (
                "Where: 93% of the missing rows have country = DE and app = NULL; no rows from 18:00 to 22:00",
                "Why: stg changed since the last good window, and that can alter the table's rows; "
                "the trouble starts upstream, in raw",
            ),
        ),
    ],
)
def test_causes_take_two_lines_at_most_and_survive_json(fields, lines):
    finding = replace(FINDING, **fields)

    assert finding.explanations == lines
    assert Finding.from_dict(json.loads(json.dumps(finding.to_dict()))) == finding


def test_a_segment_that_the_finding_names_is_not_told_again():
    share = UnusualShare(names=("DE",), rows=0, total=260, usual=39, is_rise=False, since=evening(0))
    finding = replace(FINDING, column="country", metric="value_percent", detail=share)

    assert replace(finding, causes=(replace(SEGMENT, where={"country": "DE"}),)).explanations == ()
    assert "country = DE and app = NULL" in replace(finding, causes=(SEGMENT,)).explanations[0]


@pytest.fixture
def changed(duck):
    """The code has changed since the first day was judged."""
    shop = Pipeline(duck)
    shop.commit("Begin")
    shop.run(0)
    shop.model("stg", STAGING.replace("amount as", "amount * 100 as"))
    shop.commit(SUBJECT)
    return duck


def test_a_commit_subject_stays_text_on_every_screen(changed, web, mailbox, send_to, page):
    send_to(web.variables("hook", "pager"), mailbox.variables(), DQ_MAIL_TO="data@example.com")
    result = changed.run(start=day(1), end=day(2))
    notify(changed)
    page.goto(Report(changed, as_of=evening(2)).address)
    [mail], [slack], [paged] = mailbox.mails, web.hook, web.pages

    assert SUBJECT in as_plain_text(run_summary(result))
    assert SUBJECT in as_plain_text(incident_list(incidents(changed), None))
    assert paged["incidents"][0]["findings"][0]["causes"][0]["subject"] == SUBJECT
    assert SUBJECT in paged["text"]
    assert SUBJECT in mail.get_body("plain").get_content()
    assert "&lt;b&gt;[red]*Cents* &lt;!channel&gt;" in mail.get_body("html").get_content()
    assert "&lt;b&gt;[red]*Cents* &lt;!channel&gt;" in words(slack)
    assert SUBJECT in page.locator(".cause").first.inner_text()


def test_a_failed_check_in_dagster_has_the_causes(changed, instance):
    result = execute(stand_in_definitions(changed), instance, dg.AssetSelection.key_prefixes("dq"), day(1))
    failed = [evaluation for evaluation in result.get_asset_check_evaluations() if not evaluation.passed]

    assert {SUBJECT in evaluation.metadata["causes"].value for evaluation in failed} == {True}


def test_a_segment_goes_from_all_that_is_stored_once_its_column_is_private(duck, pager, web):
    duck.daily("orders", [60] * 15)
    duck.sql("update orders set country = 'Narnia' where id % 2 = 0")
    duck.sql(f"""update orders set amount = null where country = 'Narnia' and "at" >= '{day(14)}'""")
    settings = {"time_filter": "at", "rules": [{"metric": "nulls_count", "column": "amount", "max": 0}]}
    duck.monitor("orders", **settings)
    duck.run(start=day(0), end=day(15))
    [incident] = incidents(duck)
    assert incident.findings[0].causes[0].where == {"country": "Narnia"}

    duck.monitor("orders", **settings, private_columns=["country"])
    [incident] = incidents(duck)
    assert pager() == [[("orders", "opened")]]
    assert incident.findings[0].value == 30
    for shown in (
        json.dumps(incident.to_dict()),
        json.dumps(web.pages),
        Report(duck, as_of=evening(15)).text,
    ):
        assert "Narnia" not in shown
