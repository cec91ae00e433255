"""What only a real Spark or Trino can show. These run with --engine alone."""

import json
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import dq_dagster
from tests.engines.mirrors import MIRRORS
from tests.support.branch import Branch, counts, mismatches
from tests.support.queries import SLOW, eventually
from tests.support.site import Site, day


@pytest.fixture
def on_server(mirror, tmp_path):
    if mirror.engine not in MIRRORS:
        pytest.skip("It needs a real server.")
    return Site(tmp_path / "shop", mirror=mirror)


def slow_queries(site):
    return [query for query in site.mirror.at_work() if SLOW[site.engine] in query]


def test_the_server_sees_the_tag_and_stops_when_dq_is_stopped(on_server):
    on_server.daily("t", [3])
    on_server.monitor("t", where=SLOW[on_server.engine])
    with subprocess.Popen(on_server.command("run")) as process:
        try:
            query, *_ = eventually(lambda: slow_queries(on_server))
        finally:
            process.terminate()

    assert '{"app": "dq", "command": "run", "table": "model.shop.t"}' in query
    assert process.returncode == 2
    eventually(lambda: not slow_queries(on_server))


def test_the_server_stops_a_query_that_timed_out(on_server):
    on_server.daily("t", [3])
    on_server.monitor("t", where=SLOW[on_server.engine])
    options = on_server.options()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(dq_dagster.monitor, **options, vars={"dq:query_timeout": "20 seconds"})
        eventually(lambda: slow_queries(on_server))

    assert "stopped after 20 seconds" in running.result().tables[0].reason
    eventually(lambda: not slow_queries(on_server))


def test_a_server_that_is_down_is_one_clear_error(on_server):
    on_server.monitor("t")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        target = {**on_server.target, "port": not_listening.getsockname()[1]}
        on_server.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": target}}})
        [table] = on_server.run().tables

    assert table.reason.startswith(f"Could not connect to {on_server.engine}: ")


@pytest.mark.parametrize(
    ("cert", "is_sent"), [({}, False), ({"cert": "own.pem"}, True), ({"cert": False}, True)]
)
def test_trino_is_sent_the_password_only_if_its_certificate_is_trusted(on_server, monkeypatch, cert, is_sent):
    if on_server.engine != "trino":
        pytest.skip("Spark's Thrift server has no certificate.")
    # In requests these outrank what a session is told.
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    file, passwords = on_server.folder / "own.pem", []
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", "req", *options.split(), "-keyout", file, "-out", file], check=True, capture_output=True
    )

    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            passwords.append(self.headers["Authorization"])
            self.send_error(403)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    with HTTPServer(("127.0.0.1", 0), Refusing) as server, ThreadPoolExecutor() as pool:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        login = {"method": "ldap", "password": "horse", "port": server.server_port, "retries": 1, **cert}
        outputs = {"dev": {**on_server.target, **login}}
        on_server.write("profiles.yml", {"shop": {"target": "dev", "outputs": outputs}})
        on_server.monitor("t")
        pool.submit(server.serve_forever)
        try:
            [table] = on_server.run().tables
        finally:
            server.shutdown()

    assert any(passwords) == is_sent, table.reason
    assert ("CERTIFICATE_VERIFY_FAILED" in table.reason) != is_sent


def test_a_project_goes_from_dbt_build_to_its_verdicts_and_a_diff(on_server):
    site, orders = (
        on_server,
        """{{{{ config(materialized='table') }}}}
        select {{{{ adapter.quote('at') }}}} as ordered_at, id, {} as amount from {{{{ source('main', 'raw') }}}}""",
    )
    site.daily("raw", [20] * 20 + [2])
    site.write("models/orders.sql", orders.format("amount"))
    sources = [{"name": "main", "tables": [{"name": "raw"}]}]
    models = [{"name": "orders", "config": {"meta": {"dq_diff_key": ["ordered_at", "id"]}}}]
    site.write("models/schema.yml", {"sources": sources, "models": models})
    site.dbt("build", "--target", "prod", "--target-path", "target-base")
    site.write("models/orders.sql", orders.format("case when id = 19 then 0 else amount end"))
    site.dbt("build")

    proposed = json.loads(site.dq("init", "--write", "--json").stdout)["tables"]
    checkup = site.dq("debug")
    result = site.run(start=day(20), end=day(21))
    compared = dq_dagster.diff(**site.options())["orders"]

    assert {table["name"]: table["settings"]["dq_time_filter"] for table in proposed} == {
        "orders": "ordered_at",
        "main.raw": "at",
    }
    assert (checkup.returncode, f"Connected to {site.engine}" in checkup.stdout) == (0, True)
    assert ("orders", "row_count") in {(finding.table, finding.metric) for finding in result.findings}
    assert (counts(compared), mismatches(compared)) == ((0, 0, 20, 382), {"amount": 20})


def test_the_same_rows_on_duckdb_are_the_same(on_server, tmp_path):
    branch = Branch(on_server, Site(tmp_path / "base"))
    columns = (
        "id bigint, s text, d decimal(30, 10), f float8, r real, day date, naive timestamp, ts timestamptz, "
        "ok boolean, list int[]"
    )
    moment = datetime(2026, 1, 1, 23, 30, 0, 123456)
    steady = (
        "12345678901234567890.0000000001",
        "NaN",
        0.1,
        moment.date(),
        moment,
        f"{moment}+02",
        True,
        [1, 2],
    )
    texts = [None, "", 'a,"b"\r\nc\\', "NULL", " é😀 "]
    base = [*((at, text, *steady) for at, text in enumerate(texts)), (9, *[None] * 9)]
    current = [(0, "", steady[0][:-1] + "2", *steady[1:]), *base[1:]]
    model = branch.compare(columns, base, current, diff_key="id", options={"allow_download": True})

    assert (counts(model), mismatches(model)) == ((0, 0, 1, 5), {"s": 1, "d": 1})


def test_decimals_that_no_one_type_holds_are_not_rounded(on_server):
    base, current = [(1, 10**37), (2, 2), (3, 50), (4, 0)], [(1, 0), (2, 1.5), (3, 50), (4, 0)]
    model = Branch(on_server).compare(
        "id int, v decimal(38, 0)", base, current, now="id int, v decimal(38, 10)", diff_key="id"
    )

    assert counts(model) == (0, 0, 2, 2)


def test_spark_reads_only_the_partitions_of_the_window(on_server, sent):
    if on_server.engine != "spark":
        pytest.skip("Trino's memory connector has no partitions.")
    on_server.daily("raw", [1] * 3)
    on_server.ask("""
        create table main.t using parquet partitioned by (day)
        as select amount, cast("at" as date) as day from main.raw""")
    on_server.monitor("t", time_filter="day")
    on_server.run_day(1)
    on_server.run_day(2)
    [(plan,)] = on_server.ask(f"explain formatted {sent[-1]}")

    [filters] = [line for line in plan.splitlines() if line.startswith("PartitionFilters")]
    assert f">= {day(2)}" in filters
    assert f"< {day(3)}" in filters
