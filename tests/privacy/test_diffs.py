"""Private values stay in the warehouse, however a branch's SQL moves them."""

import json

import pytest

from dq_dagster.project.lineage.shapes import shape_of

pytest_plugins = ["tests.support.branch"]

PEOPLE = (
    "select n as id, 'secret' || n % 2 as email, 987650 + n as salary from generate_series(1, 20) numbers(n)"
)
P = "{{ ref('p') }}"


def shown(branch, **options):
    result = branch.diff(samples=5, **options)
    assert result.exit_code() == 0
    return json.dumps(result.to_dict())


@pytest.mark.parametrize(
    "sql",
    [
        f"select id, lower(email) from {P}",
        f"select 1 as id, max(salary) from {P}",
        f"select id, part from {P} as p, unnest(string_to_array(email, ',')) u(part)",
        f"select 0 as id, 'x' as contact, 1 as pay union all select * from {P}",
        f"select a as id, b, c from {P} as x(a, b, c)",
        f"select id, concat(j -> 0) from (select id, to_json(array[email]) as j from {P}) as x",
        f"select id, to_json(p) as everything from {P} as p",
    ],
)
def test_private_values_are_followed_through_the_sql(branch, sql):
    branch.build("p", PEOPLE, private_columns=["email", "salary"])
    branch.build("child", f"select id from {P}", sql)
    branch.build("grandchild", "select * from {{ ref('child') }}")
    output = shown(branch)

    assert "secret" not in output
    assert "98765" not in output


@pytest.mark.parametrize(
    ("engine", "formula", "carried"),
    [
        ("duckdb", "email.upper()", {"email"}),
        ("duckdb", "p.email.upper().lower()", {"email"}),
        ("duckdb", "(email || id.abs()).upper()", {"email", "id"}),
        ("duckdb", "id.abs().concat(email).upper()", {"email", "id"}),
        ("duckdb", "coalesce(email -> 'a', null)", {"email"}),
        ("duckdb", "list_transform([id], x -> x + 1)", {"id"}),
        ("postgres", "jsonb_array_elements(email -> 'a' -> 0)", {"email"}),
        ("postgres", "util.tidy(id)", {"id"}),
    ],
)
def test_a_column_is_seen_before_a_dot_or_an_arrow(engine, formula, carried):
    shape = shape_of(f"select {formula} as found from p", engine, {"p": {"id": "id", "email": "email"}})

    assert {column for table, column in shape.columns["found"].carried if table == "p"} == carried


def test_public_columns_beside_private_ones_keep_their_profile(duck_branch):
    duck_branch.build("p", PEOPLE, private_columns=["email", "salary"])
    duck_branch.build("child", f"select id from {P}", f"select id, id * 1111 as code, email from {P}")

    assert "22220" in shown(duck_branch)


def test_a_private_column_that_is_renamed_and_retyped_stays_private(branch):
    rows = [(at, 987650 + at) for at in range(3)]
    branch.tables(
        "id int, ssn bigint", rows, rows, now="key int, tax numeric(12, 0)", private_columns=["ssn"]
    )

    assert "98765" not in shown(branch)


def test_sql_that_inlines_a_querys_result_is_not_shown(duck_branch):
    duck_branch.tables("id int", [(1,)], [(2,)], base_sql="{{ run_query('x') }}", sql="{{ run_query('x') }}")
    for nodes, value in ((duck_branch.base, "secret1"), (duck_branch.current, "secret2")):
        nodes["model.shop.t"]["compiled_code"] = f"select '{value}' as id"

    assert duck_branch.diff()["t"].change == "modified"
    assert "secret" not in shown(duck_branch)
