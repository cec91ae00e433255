"""Of the values that nobody asked for, only true categories are stored or named."""

import sqlite3
import zlib
from contextlib import closing

import pytest

from dq_dagster.history.profiles import unpack_profiles
from dq_dagster.model.profile import code_of
from dq_dagster.privacy.categories import find_categories
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.privacy.screening import Screen
from tests.privacy.doors import from_the_history
from tests.support.site import day

STORE = "7f790ed7-0fc4-4de2-a1b0-cce72e657fc4"


def named(column, *values, rows=50):
    return find_categories(TablePolicy(), column, dict.fromkeys(values, rows))


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("status", ["void", "In Progress", ""]),
        ("payment", ["Credit Card", "Bank Transfer"]),
        ("c", ["North America", "Asia Pacific"]),
        ("city", ["Charlotte", "Buenos Aires", "Kuala Lumpur"]),
        ("product_name", ["Vanilla Latte", "Flat White"]),
        ("email_status", ["bounced"]),
        ("customer_segment", ["Home Office"]),
        ("address.country", ["DE"]),
        ("app_version", ["4.12.0", "2026.1.15"]),
        ("cohort", ["2026-01-05", "05/01/2026"]),
        ("sku", ["SKU-1042", "AB-12-XL"]),
        ("store_id", ["17", "10023456", STORE]),
        ("household", ["2 Adults No Kids"]),
        ("event", ["AddToCartFromWishList", "onUserSignUp"]),
        ("shipping", ["express"]),
        ("is_mobile", ["true"]),
    ],
)
def test_categories_are_named(column, values):
    assert named(column, *values) == set(values)


@pytest.mark.parametrize(
    "column",
    ["email", "ContactEmail", "PHONE_NUMBER", "name", "first_name", "driver_name", "assignee", "created_by",
     "address_line_1", "billing.street", "zip_code", "api_key", "password_hash", "ssn", "salesRep",
     "EMAILADDRESS", "contact_no", "cust_nm", "assigned_to", "ssh_key", "telefon"],
)  # fmt: skip
def test_a_column_with_a_personal_name_has_none(column):
    assert not named(column, "x")


@pytest.mark.parametrize(
    "value",
    ["a.b@example.com", "+44 20 7946 0958", "(212) 555-0142", "555-0142", "078-05-1120", "4111111111111111",
     "12 Baker Street", "Hauptstraße 5", "8 rue de la Paix", "SW1A 1AA", "203.0.113.7", "sk_live_abc",
     "9f86d081884c7d659a2feaa0c55ad015", "DE89370400440532013000", "Mrs Quist", "Maria Quist", "quist, maria",
     "maria.quist", STORE, "a long remark " * 10, "Tr0ub4dor&3", "QwErTyUiOpAsDfGhJkLz", "/back?key=abc",
     "kwame okafor", "Hauptplatz 4", "51.5074,-0.1278"],
)  # fmt: skip
def test_a_value_that_looks_personal_is_not_named_in_any_column(value):
    assert named("status", value, "new", "paid", "sent", "void") == {"new", "paid", "sent", "void"}


@pytest.mark.parametrize(
    "values",
    [
        ["Zebulon Quist", "Thandiwe van Oort"],
        ["Alice", "Bob", "Zebulon"],
        ["a@example.com", "zebulon"],
        ["Zebulon Quist", "unassigned"],
        ["Smith", "Quist"],
    ],
)
def test_where_many_values_look_personal_the_others_are_too(values):
    assert not named("c", *values)


def test_single_capitalised_words_are_people_only_in_a_column_of_unknown_names():
    assert not named("inspector_name", "Quist", "Oort")
    assert named("store_name", "Quist", "Oort") == named("c", "Quist", "Oort") == {"Quist", "Oort"}


def test_a_category_is_public_and_on_many_rows_of_a_small_vocabulary():
    assert not find_categories(TablePolicy(True, frozenset({"status"})), "STATUS", {"paid": 50})
    assert not named("status", "paid", rows=9)
    assert not named("code", *(f"v{n}" for n in range(201)))
    assert not find_categories(TablePolicy(), "remark", {"stuck": 60} | {f"v{n}": 1 for n in range(40)})


@pytest.fixture
def people(duck):
    duck.sql(f"""
        create table t as select timestamp '{day(0)} 09:00' + to_days(d::int) as "at",
            case when d = 20 and n < 3 then 'okapi' when d = 20 and n < 30 then 'okapi@example.com'
                else 'zebra' end as status,
            ['Okapi Quist', 'Okapi Oort', 'Okapi Brandvold'][1 + n % 2 + d // 20] as c,
            'okapi' || n % (2 + d // 20) as login, 'okapi' || d // 20 as diagnosis, 'okapi ' || d || n as remark
        from range(21) days(d), range(120) numbers(n)""")
    duck.monitor("t", time_filter="at", private_columns=["diagnosis"])
    return duck


def test_no_other_value_is_stored_or_shown(people):
    people.run_day(0, days=21)

    file = people.folder / ".dq" / "history.db"
    with closing(sqlite3.connect(file)) as store:
        packed = [row[0] for row in store.execute("select profile from dq_windows order by window_start")]
    stored = b"".join([file.read_bytes(), *map(zlib.decompress, packed)])
    assert b"zebra" in stored
    assert b"okapi" not in stored.lower()
    assert [door for door, text in from_the_history(people).items() if "okapi" in text.lower()] == []
    [last] = unpack_profiles(packed[-1])
    assert last.values.T.tolist() == sorted([[0, 0, 27], [0, code_of("okapi"), 3], [0, code_of("zebra"), 90]])
    assert last.counts[:, 1].tolist() == [3, 2, 3, 1, 120]


def test_personal_numbers_get_only_counts_unless_more_is_asked_for(duck):
    columns = ["phone", "homePhoneNo", "card_number", "ssn", "phone_calls", "order_number", "tokens"]
    duck.table("t", ", ".join(["ts date", *(f"{c} bigint" for c in columns)]), [(day(0), *[2125550142] * 7)])
    duck.monitor("t", time_filter="ts", metrics={"column": {"ssn": ["max"]}})
    duck.run_day(0)

    stored = duck.values(0)

    assert {column for (column, _), value in stored.items() if value == 2125550142} == set(columns[3:])
    assert stored["phone", "nulls_count"] == 0


def test_a_column_that_becomes_private_keeps_only_its_counts(people):
    record = people.run_day(0).windows[0].record
    policy = TablePolicy(True, frozenset({"status"}))

    shown = Screen(lambda _: policy, lambda *_: policy)(record, "model.shop.t").profile

    assert list(record.profile.names) == ["status"]
    assert (shown.names, shown.values.size, shown.counts[0, 0]) == ({}, 0, 120)


def test_a_column_that_may_hold_people_is_watched_without_naming_a_value(duck):
    duck.sql(f"""
        create table t as select timestamp '{day(0)} 09:00' + to_days(d::int) as "at",
            ['okapi', 'web', 'web', 'web', 'app'][1 + n % 5] as client
        from range(21) days(d), range(500) numbers(n) where d < 20 or n % 5 > 0""")
    duck.monitor("t", time_filter="at")
    findings = duck.run_day(0, days=21).findings

    assert "a value of client has no rows; about 20% is usual" in [finding.message for finding in findings]
    assert [door for door, text in from_the_history(duck).items() if "okapi" in text] == []
