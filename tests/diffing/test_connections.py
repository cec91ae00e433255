"""A base in another file, another database or another engine; and what private columns never do."""

import json
import tempfile

import pytest

from dq_dagster.rendering.diff.markdown import diff_markdown
from dq_dagster.warehouse.scratch import Scratch
from tests.support.branch import Branch, counts, mismatches, schema
from tests.support.postgres import PASSWORD
from tests.support.site import Site

pytest_plugins = ["tests.support.branch"]

TABLES = ("id int, v text", [(1, "a"), (2, "b"), (3, "c")], [(1, "a"), (2, "x"), (4, "d")])
SECRET = "hidden@example.com"


@pytest.fixture
def apart(request, tmp_path):
    def make(base_engine, engine):
        base, current = (
            Site(tmp_path / name, request.getfixturevalue("postgres") if kind == "postgres" else None)
            for name, kind in (("base", base_engine), ("shop", engine))
        )
        return Branch(current, base)

    return make


def test_a_duckdb_file_of_another_name_is_attached_with_its_views(apart):
    branch = apart("duckdb", "duckdb")
    branch.tables(*TABLES, name="stored", diff_key="id")
    branch.site.sql("create view t as select * from shop.main.stored")
    file = (branch.base_site.folder / "shop.duckdb").rename(branch.base_site.folder / "live.duckdb")
    branch.site.sql(f"attach '{file}'; create view live.main.t as select * from live.main.stored")
    branch.base_site.database = "live"
    for name in ("t", "stored"):
        branch.declare(name, diff_key="id", private_columns=["v"])
    options = {**branch.options(), "base_target": None}

    assert counts(branch.diff(base_target=None, base_warehouse=f"duckdb:///{file}")["t"]) == (1, 1, 1, 1)
    unreachable = branch.diff(**options)["t"]
    assert (unreachable.verdict, "--base-target" in unreachable.reason) == ("error", True)


def test_two_duckdb_files_of_one_name_are_never_mixed_up(apart):
    branch = apart("duckdb", "duckdb")
    branch.tables(*TABLES, diff_key="id", private_columns=["v"])
    branch.tables(*TABLES, name="stored")
    for site in (branch.base_site, branch.site):
        site.sql("create view shown as select * from shop.main.stored")
    branch.declare("shown", diff_key="id")
    result = branch.diff()

    assert counts(result["t"]) == counts(result["shown"]) == (1, 1, 1, 1)
    assert counts(branch.diff(query="select * from {{ ref('shown') }}", key="id").models[0]) == (1, 1, 1, 1)
    assert "--base-target" in branch.diff(base_target=None)["t"].reason


def test_another_name_for_the_same_database_is_still_one_connection(branch):
    branch.tables(*TABLES, diff_key="id")
    branch.tables(*TABLES, name="shared")
    branch.base["model.shop.shared"]["relation_name"] = branch.current["model.shop.shared"]["relation_name"]
    alias = {**branch.site.target, "host": "localhost"} if branch.site.postgres else branch.site.target
    branch.site.write(
        "profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": branch.site.target, "prod": alias}}}
    )
    result = branch.diff(base_target="prod")

    assert (counts(result["t"]), "one relation" in result["shared"].reason) == ((1, 1, 1, 1), True)


@pytest.mark.parametrize(
    "engines", [("postgres", "postgres"), ("postgres", "duckdb"), ("duckdb", "postgres")]
)
def test_rows_leave_their_warehouses_only_when_allowed(apart, engines, monkeypatch, tmp_path):
    branch = apart(*engines)
    columns = "id bigint, s text, d decimal(30, 10), f float8, day date, ts timestamptz, ok boolean, doc json, u uuid"
    steady = ("12345678901234567890.0000000001", "NaN", "2026-01-01", "2026-01-01 10:00:00.5+02", True)
    texts = [None, "", 'a,"b"\r\nc\\', "NULL", " é "]
    uuid = "00000000-0000-0000-0000-000000000001"
    base = [(at, text, *steady, '{"a": 1, "b": [2]}', uuid) for at, text in enumerate(texts)]
    current = [(at, text, *steady, '{"b":[2],"a":1}', uuid) for at, text in enumerate(texts)]
    current[0] = (0, "", steady[0][:-1] + "2", *current[0][3:])
    branch.tables(columns, base, current, now=columns.replace("s text", "words text", 1), diff_key="id")
    branch.tables("v int", [(None,), (1,)], [(None,), (None,)], name="nulls")
    branch.tables("v int", [], [], name="empty")
    for nodes, name in ((branch.base, "s"), (branch.current, "words")):
        nodes["model.shop.t"]["raw_code"] = f"select 'text' as {name}"
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    kept = branch.diff()
    assert (kept["t"].values, tuple(kept["t"].rows), kept["t"].profiles["words"].changed) == (
        None,
        (5, 5),
        ("nulls",),
    )
    assert (kept["nulls"].verdict, kept["empty"].verdict) == ("different", "not_compared")
    assert "--allow-download" in kept["empty"].reason

    result = branch.diff(allow_download=True, samples=1)
    assert (schema(result["t"]), mismatches(result["t"])) == (
        [("renamed", "words", "s")],
        {"words": 1, "d": 1},
    )
    assert (counts(result["t"]), counts(result["nulls"]), result["empty"].verdict) == (
        (0, 0, 1, 4),
        (1, 1, 0, 1),
        "same",
    )
    assert list(scratch.iterdir()) == []


def test_private_and_excluded_columns_are_not_downloaded(apart, monkeypatch):
    branch, downloaded = apart("postgres", "duckdb"), []
    download = Scratch.download

    def recorded(scratch, home, source, columns):
        downloaded.extend(column.name for column in columns)
        return download(scratch, home, source, columns)

    monkeypatch.setattr(Scratch, "download", recorded)
    tables = ("id int, email text, noise int", [(1, SECRET, 1)], [(1, "other", 2)])
    settings = {"diff_key": "id", "private_columns": ["email"], "diff_exclude_columns": ["noise"]}
    model = branch.compare(*tables, options={"allow_download": True}, **settings)

    assert (downloaded, model.verdict) == (["id", "id"], "not_compared")
    assert "email could not be compared" in model.reason


def test_a_base_that_cannot_be_reached_is_one_error_without_its_password(apart):
    branch = apart("postgres", "postgres")
    branch.tables(*TABLES)
    assert "--base-target" in branch.diff(base_target=None)["t"].reason

    finished = branch.dq("--base-warehouse", branch.site.postgres.url("missing"), "--json")
    assert (finished.returncode, list(json.loads(finished.stdout))) == (2, ["error"])
    assert PASSWORD not in finished.stdout + finished.stderr


def test_private_values_appear_nowhere(branch):
    people = (
        f"select n as id, '{SECRET}' as email, 987654 + n as salary from generate_series(1, 9) as numbers(n)"
    )
    branch.build("raw", people, private_columns=["email", "salary"])
    source = "from {{ ref('raw') }}"
    branch.build(
        "t",
        f"select id, email, salary {source}",
        f"select id, upper(email) as contact, salary + 1 as salary {source}",
        diff_key="id",
    )
    branch.build(
        "keyed",
        f"select email, id {source}",
        f"select email, id {source} where id > 1",
        diff_key=["email", "id"],
    )
    branch.build("whole", f"select * {source}", f"select * {source} where id > 1")
    # The branch forgets the setting. What the base kept private stays so.
    branch.current["model.shop.raw"]["config"]["meta"] = {}
    whole_row = {"spark": "to_json(struct(w.*))", "trino": "cast(row(w.id, w.email) as json)"}
    queries = [
        "select * from {{ ref('whole') }}",
        "select id, max(salary) from {{ ref('whole') }} group by 1",
        f"select {whole_row.get(branch.site.engine, 'to_json(w)')} as everything from {{{{ ref('whole') }}}} w",
        "select 'a' as a union all select email from {{ ref('whole') }}",
        "select * from {{ ref('whole') }} as w(a, b, c)",
        "select x from {{ ref('whole') }} w cross join lateral (select w.email as x) l",
        "select w.email as e from main.whole w, {{ ref('keyed') }} k",
    ]
    branch.checklist(*({"type": "query_diff", "params": {"sql_template": sql}} for sql in queries))
    result = branch.diff(samples=9, diffs="schema,row_count,value,profile,histogram,top_k")
    everything = (
        json.dumps(
            [model.to_dict() for model in (*result.models, *(m for c in result.checks for m in c.models))]
        )
        + diff_markdown(result)
    ).lower()

    assert [check.status for check in result.checks] == ["different"] * len(queries)
    assert (mismatches(result["t"]), result["t"].profiles["salary"].current.distinct) == ({"salary": 9}, 9)
    assert "(private)" in everything
    assert not [
        secret
        for secret in (SECRET, "98765", "98766", "987,6")
        if secret in everything.replace(SECRET + "' as email", "")
    ]


def test_a_query_may_count_a_private_column(duck_branch):
    duck_branch.tables("email text", [("a",)], [("a",), ("b",)], private_columns=["email"])
    [model] = duck_branch.diff(
        query="select count(distinct email) as people from {{ ref('t') }}", samples=1
    ).models

    assert [row.base or row.current for row in model.values.samples] == [{"people": 1}, {"people": 2}]
