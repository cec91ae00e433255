"""Where a model's changed, added and removed rows lie."""

import json

import pytest

from dq_dagster import WarehouseError
from dq_dagster.diffing.causes import rows, survey
from dq_dagster.rendering.diff.markdown import diff_markdown

pytest_plugins = ["tests.support.branch"]


def orders(amount="amount", where="true", count=1200):
    return f"""
        select id, sold, country, app, quantity, weight, email, cast({amount} as float8) as amount from (
            select n as id, date '2026-01-01' + cast(floor(n / 40.0) as int) as sold,
                case n % 7 when 0 then 'NZ' when 1 then 'AU' when 2 then null else 'DE' end as country,
                case when n % 11 < 4 then 'ios' else 'web' end as app, 1 + n % 5 as quantity,
                cast(n * 37 % 101 as float8) / 8 + 0.01 as weight, 'ann' || n % 3 || '@example.com' as email,
                10 + n * 31 % 97 as amount
            from generate_series(0, {count - 1}) as numbers(n)
        ) as made where {where}"""


def dearer(condition, **options):
    return orders(f"case when {condition} then amount + 1000 else amount end", **options)


def build(branch, changed, base=None, name="t", **settings):
    branch.build(name, base or orders(), changed, **settings)
    branch.declare(name, **settings)


def messages(model):
    return [cause.message.removeprefix("all of the changed rows have ") for cause in model.causes]


def test_values_and_thresholds_are_found_and_their_sql_selects_the_rows(branch):
    expected = {
        "country = 'NZ'": "country = NZ",
        "quantity >= 3": "quantity of 3 or more",
        "sold < '2026-01-06' and app = 'ios'": "app = ios and sold of 2026-01-05 or earlier",
    }
    for at, condition in enumerate(expected):
        build(branch, dearer(condition), name=f"t{at}", diff_key="id")
    result = branch.diff()

    for at, message in enumerate(expected.values()):
        model = result[f"t{at}"]
        assert messages(model) == [message]
        assert len(branch.site.ask(model.causes[0].sql)) == model.values.changed
    [cause] = result["t1"].to_dict()["causes"]
    assert (cause["kind"], cause["where"], cause["share"]) == ("segment", {"quantity": ">= 3"}, 1)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("country is null", ["country = NULL"]),
        ("weight > 10", ["weight of 10 or more"]),
        ("quantity = 4", ["quantity = 4"]),
        ("sold = '2026-01-09'", ["sold = 2026-01-09"]),
        ("sold between '2026-01-09' and '2026-01-15'", ["sold from 2026-01-09 to 2026-01-15"]),
        ("country = 'NZ' and quantity >= 3", ["country = NZ and quantity of 3 or more"]),
        ("id % 13 = 0", []),
        ("id in (5, 600, 777, 1100)", []),
        ("amount > 11", []),
        ("true", []),
    ],
)
def test_the_shapes_of_a_segment_and_an_even_spread(duck_branch, condition, expected):
    build(duck_branch, dearer(condition), diff_key="id")

    assert messages(duck_branch.diff()["t"]) == expected


def test_two_segments_are_two_causes(duck_branch):
    build(duck_branch, dearer("country in ('NZ', 'AU')"), diff_key="id")
    causes = duck_branch.diff()["t"].causes

    assert sorted(cause.where["country"] for cause in causes) == ["AU", "NZ"]
    assert sum(cause.share for cause in causes) == pytest.approx(1)


@pytest.mark.parametrize("settings", [{"diff_key": "id"}, {"diff_key": "sold"}, {}])
def test_added_and_removed_rows_with_a_key_a_broken_key_or_none(branch, settings):
    base, changed = orders(where="app = 'web' or quantity < 5"), orders(where="country is not null")
    build(branch, changed, base, **settings)
    found = {cause.deviation: dict(cause.where) for cause in branch.diff()["t"].causes}

    assert found == {"removed_rows": {"country": None}, "added_rows": {"app": "ios", "quantity": "5"}}


def test_without_a_key_a_changed_row_is_told_once(duck_branch):
    build(duck_branch, dearer("country = 'NZ'"))

    assert messages(duck_branch.diff()["t"])[0] == "country = NZ"


def test_a_sample_finds_the_segment_and_a_count_gives_its_share(branch, monkeypatch):
    monkeypatch.setattr(rows, "_SAMPLE_ROWS", 200)
    build(branch, dearer("quantity >= 4"), diff_key="id")
    build(branch, dearer("country = 'DE' or id = 7"), name="keyless")
    result = branch.diff()

    assert [(cause.where, cause.share) for cause in result["keyless"].causes[:1]] == [
        ({"country": "DE"}, pytest.approx(684 / 685))
    ]
    assert messages(result["t"]) == ["quantity of 4 or more"]


def test_markdown_names_a_value_only_with_samples(duck_branch):
    build(duck_branch, dearer("country = 'NZ' and quantity >= 3"), diff_key="id")
    plain = diff_markdown(duck_branch.diff())

    assert "lie in one value of country and one range of quantity" in plain
    assert "NZ" not in plain
    assert "have country = NZ and quantity of 3 or more" in diff_markdown(duck_branch.diff(samples=1))


def test_private_and_personal_values_are_never_named(duck_branch):
    build(duck_branch, dearer("country = 'NZ'"), diff_key="id", private_columns=["country"])
    build(duck_branch, dearer("quantity > 3"), name="u", diff_key="id", private_columns=["quantity"])
    build(duck_branch, dearer("email like 'ann1%'"), name="v", diff_key="id")

    assert [model.causes for model in duck_branch.diff(samples=1).models] == [(), (), ()]
    assert "example.com" not in json.dumps(duck_branch.diff().to_dict())


def test_a_failed_search_leaves_the_verdict_alone_and_a_var_turns_it_off(duck_branch, monkeypatch):
    def fail(*_):
        raise WarehouseError("Out of memory.")

    build(duck_branch, dearer("country = 'NZ'"), diff_key="id")
    assert duck_branch.diff(vars={"dq:explain": False})["t"].causes == ()
    monkeypatch.setattr(survey.Survey, "_read", fail)
    model = duck_branch.diff()["t"]

    assert (model.verdict, model.values.changed, model.causes) == ("different", 172, ())


def test_thresholds_do_not_close_in_on_a_number_to_call(duck_branch):
    def calls(amount):
        return f"select n as id, 447700900000 + n % 3 as line, {amount} as amount from range(600) numbers(n)"

    build(duck_branch, calls("(n % 3 = 1)::int"), calls("0"), diff_key="id")

    assert "447700900001" not in json.dumps([cause.message for cause in duck_branch.diff()["t"].causes])
