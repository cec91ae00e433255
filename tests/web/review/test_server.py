"""What the server refuses, and how it shares the warehouse."""

import json
import re
import signal
import subprocess
from urllib.parse import urlsplit

import pytest

from dq_dagster import SettingsError, review
from tests.support.branch import Branch
from tests.support.site import Site
from tests.web.review.conftest import Client

ENDLESS = """select sum(sqrt(id + a.n + b.n)) as total
from {{ ref('t') }}, generate_series(1, 1000000) a(n), generate_series(1, 1000000) b(n)"""


def one_model(branch, **settings):
    branch.tables("id int, amount int", [(1, 5), (2, 6)], [(1, 5), (2, 7)], diff_key="id", **settings)
    return branch.options()


def test_only_its_own_page_with_the_token_is_answered(duck_branch, serve):
    client = serve(**one_model(duck_branch))
    port = urlsplit(client.url).port

    def statuses(token=client.token, **headers):
        page = client.http.get(client.root, params={"token": token}, headers=headers)
        action = client.http.post(
            client.root + "changes", json={"since": 0}, headers={"X-Token": token, **headers}
        )
        return page.status_code, action.status_code

    assert urlsplit(client.url).hostname == "127.0.0.1"
    assert statuses() == statuses(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == (200, 200)
    for refused in (
        {"token": ""},
        {"token": "é"},
        {"Host": f"localhost.example.com:{port}"},
        {"Origin": "http://example.com"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
    ):
        assert statuses(**refused) == (403, 403), refused
    wrong = {"page": "{}", "_start": "{}", "changes": "{", "select": "[]", "cancel": '{"all": 1}'}
    answers = [
        client.http.post(client.root + name, body, headers={"X-Token": client.token})
        for name, body in wrong.items()
    ]
    assert [answer.status_code for answer in answers] == [404, 404, 400, 400, 400]
    with pytest.raises(SettingsError, match="another --port"):
        review(**duck_branch.options(), port=port)


def test_queries_only_read(branch, serve):
    client = serve(**one_model(branch))
    for sql in (
        "delete from {{ ref('t') }}",
        "select 1; drop table {{ ref('t') }}",
        "with gone as (delete from {{ ref('t') }} returning id) select * from gone",
        "{% do run_query('commit; begin read write; delete from main.t; commit') %} select 1",
        "{% do run_query('set default_transaction_read_only = off') %} select 1",
    ):
        assert client.run("query", sql_template=sql)["status"] == "error"
    stacked = "true)) as x; commit; begin read write; delete from main.t; commit; select 1 from (select (1"
    assert client.run("row_count_diff", model="t", where=stacked)["status"] == "error"
    assert branch.site.sql("select count(*) from main.t") == [(2,)]


def test_queries_neither_read_nor_write_files(branch, serve, engine_name, tmp_path, monkeypatch):
    file, folder = branch.site.folder / "note.csv", tmp_path / "written"
    file.write_text("word\nhidden\n")
    monkeypatch.setenv("DBT_ENV_SECRET_WORD", "hidden")
    reaching = {
        "duckdb": [
            f"select * from read_text('{file}')",
            f"select (select max(word) from '{file}')",
            "select * from note.csv",
            'with "note.csv" as (from "note.csv") from "note.csv"',
            f"summarize '{file}'",
            f"select * from query('from read_csv(''{file}'')')",
            f"select * from enable_logging(storage = 'file', storage_path = '{folder}')",
        ],
        "postgres": [
            "select pg_catalog.PG_READ_FILE /* */ ('PG_VERSION')",
            "select ('PG_VERSION'::text).pg_read_file",
            r"""select U&"pg\005fread_file"('PG_VERSION')""",
            "select * from pg_ls_dir('.')",
            "select lo_export(1, 'written')",
            "select set_config('default_transaction_read_only', 'off', false)",
        ],
    }.get(engine_name) or pytest.skip("This engine's files are a matter of its grants.")
    client = serve(**one_model(branch))
    for sql in reaching:
        for result in (
            client.run("query", sql_template=sql),
            client.run(
                "query", sql_template=f"{{% set sql %}}{sql}{{% endset %}} select {{{{ run_query(sql) }}}}"
            ),
            client.run("row_count_diff", model="t", where=f"exists ({sql})"),
        ):
            assert re.search("may not use|only as a dbt source", result["outcome"]), sql
    assert (
        "is a secret" in client.run("query", sql_template="{{ env_var('DBT_ENV_SECRET_WORD') }}")["outcome"]
    )
    assert "hidden" not in json.dumps(client.board())
    assert not folder.exists()


def test_a_query_still_reads_tables_declared_files_and_what_its_jinja_asks_for(branch, engine_name):
    one_model(branch)
    most = "{{ run_query('select max(amount) from ' ~ ref('t')).rows[0][0] }}"
    sql = f"select {most} as most, ';' as mark from main.t, generate_series(1, 1) as g(n) where id = 1"
    if engine_name == "duckdb":
        (branch.site.folder / "note.csv").write_text("word\nshown\n")
        for nodes in (branch.base, branch.current):
            nodes["source.shop.files.note"] = {
                **nodes["model.shop.t"],
                "unique_id": "source.shop.files.note",
                "name": "note",
                "resource_type": "source",
                "source_name": "files",
                "relation_name": "'note.csv'",
            }
        sql += " and exists (select * from {{ source('files', 'note') }})"
    elif engine_name == "postgres":
        sql += """ and random() < 2 and '{"a": 1}'::json ->> 'a' = '1'"""
    else:
        pytest.skip("The query is not written for this engine.")
    [row] = branch.diff(query=sql, key="mark", samples=1).models[0].values.samples
    assert (row.base, row.current) == ({"most": 6}, {"most": 7})


def test_cancelling_a_job_harms_neither_another_nor_a_later_one(branch, serve, engine_name):
    if engine_name not in ("duckdb", "postgres"):
        pytest.skip("The endless query is not written for this engine.")
    # The two endless diffs hold a turn for each of their sides, which is all that there are by default.
    client = serve(**one_model(branch), threads=6)
    client.settled()
    first, second = (client.start("query_diff", sql_template=f"{ENDLESS} -- {name}") for name in "ab")
    quick = client.start("row_count_diff", model="t")
    client.until(lambda board: f"run/{quick}" in board)

    client.ask("cancel", job=first)
    assert [client.board()[f"job/{run}"]["state"] for run in (first, second)] == ["cancelled", "running"]
    later = client.start("value_diff", model="t")
    assert (
        client.until(lambda board: f"run/{later}" in board)[f"run/{later}"]["models"][0]["values"]["changed"]
        == 1
    )
    client.ask("cancel", job=second)
    assert not {f"run/{first}", f"run/{second}"} & client.settled().keys()


def test_a_base_in_another_file_stays_attached_for_jobs_that_overlap(duck, serve, tmp_path):
    client = serve(**one_model(Branch(duck, Site(tmp_path / "production"))))
    runs = [client.start("value_diff", model="t", tolerance=step / 100) for step in range(1, 9)]
    board = client.settled()
    assert {board[f"run/{run}"]["status"] for run in runs} == {"different"}


def test_the_command_frees_the_database_while_idle_and_follows_a_rebuild(duck_branch):
    one_model(duck_branch)
    command = duck_branch.site.command("review", "--json", "--target-base-path", "target-base")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(json.loads(process.stdout.readline())["url"])
            assert client.settled()["summary"]["headline"] == "t differs"
            duck_branch.site.sql("update main.t set amount = 6 where id = 2")
            assert client.run("value_diff", model="t")["status"] == "same"

            duck_branch.site.write("target/manifest.json", "{")
            assert client.ask("changes", since=0)["value"]["is_stale"]
            assert "Reload" in client.ask("compare")["error"]
            assert client.http.get(client.url).status_code == 503
            duck_branch.options()
            assert client.http.get(client.url).status_code == 200
            assert client.settled()["summary"]["headline"] == "No difference in t"
        finally:
            process.send_signal(signal.SIGINT)
        assert client.token not in process.stderr.read()
    assert process.returncode == 0


def test_private_values_reach_no_answer(branch, serve):
    rows = [[(at, f"{word}{at % 2}") for at in range(12)] for word in ("secret", "secret-new")]
    branch.tables("id int, email text", *rows, diff_key="id", private_columns=["email"])
    client = serve(**branch.options())
    client.ask("describe", node="t")
    for kind in ("value_diff_detail", "profile_diff", "top_k_diff", "histogram_diff"):
        client.run(kind, model="t", columns=["email"])
    client.run("value_diff", model="t", primary_key="email")
    for sql in ("select id, upper(email) as shout", "select *", "select cast(email as int) as number"):
        for kind in ("query", "query_diff"):
            client.run(kind, sql_template=sql + " from {{ ref('t') }}")
    of_duckdb_or_postgres = (
        "select email.upper() from {{ ref('t') }}",
        "select error(email) from {{ ref('t') }}",
        "select * from query_table('main.' || chr(116))",
        "select email::regclass from {{ ref('t') }}",
        "select table_to_xml('main.t', true, true, '')::text",
    )
    for sql in (
        # On a stand-in these would test the database behind it.
        *(() if branch.site.engine in ("snowflake", "redshift") else of_duckdb_or_postgres),
        "select '{{ run_query('select max(email) from main.t').rows[0][0] }}'",
        "select current_setting(email) from {{ ref('t') }}",
    ):
        client.run("query", sql_template=sql)
    board = client.settled()

    assert board["model/model.shop.t"]["values"]["changed"] == 12
    assert "(private)" in json.dumps(board)
    assert "secret" not in json.dumps(board).lower() + client.http.get(client.url).text


def test_a_warehouse_that_cannot_be_reached_is_no_pass(duck_branch, serve):
    options = one_model(duck_branch)
    (duck_branch.site.folder / "shop.duckdb").unlink()
    board = serve(**options).settled()
    assert "There is no DuckDB file" in board["job/overview"]["error"]
    assert "summary" not in board
