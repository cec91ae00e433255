"""Opening a dbt-duckdb target: its file, its lock, and what it attaches."""

import subprocess
import sys
import traceback
from contextlib import closing

import duckdb
import pytest

from dq_dagster import WarehouseError
from dq_dagster.project.config.profile import secrets_in
from dq_dagster.warehouse.connection import Credentials
from dq_dagster.warehouse.duckdb_target import attach_sql, set_up_statements
from dq_dagster.warehouse.engines import connect


def hold_lock(site, seconds):
    script = (
        f"import duckdb, sys, time; c = duckdb.connect(sys.argv[1]); print(flush=True); time.sleep({seconds})"
    )
    holder = subprocess.Popen([sys.executable, "-c", script, site.target["path"]], stdout=subprocess.PIPE)
    holder.stdout.readline()
    return holder


def test_a_locked_duckdb_file_is_waited_for(duck):
    duck.daily("t", [5])
    duck.monitor("t")
    with hold_lock(duck, 1.5):
        assert duck.run().tables[0].status == "learning"


def test_a_lock_that_stays_is_explained(duck, monkeypatch):
    monkeypatch.setattr("dq_dagster.warehouse.duckdb_target.LOCK_WAIT_SECONDS", 0.2)
    duck.monitor("t")
    with hold_lock(duck, 60) as holder:
        [table] = duck.run().tables
        holder.kill()

    assert "still locked by another process" in table.reason


@pytest.mark.parametrize("config", [{}, {"access_mode": "READ_ONLY"}])
def test_a_duckdb_file_that_this_process_has_open_is_shared(duck, config):
    duck.daily("t", [5])
    duck.monitor("t")
    with duckdb.connect(duck.target["path"], config=config):
        assert duck.run().tables[0].status == "learning"


def test_a_missing_duckdb_file_is_not_created(duck):
    duck.monitor("t")
    (duck.folder / "shop.duckdb").unlink()

    assert "There is no DuckDB file" in duck.run().tables[0].reason
    assert not (duck.folder / "shop.duckdb").exists()


def test_duckdb_paths_attachments_and_views_over_files_are_relative_to_the_project(duck, monkeypatch):
    with duckdb.connect(duck.folder / "lake.duckdb") as lake:
        lake.execute("create table t as select 1 as n")
    duck.write("rows.csv", "n\n1\n2\n")
    with monkeypatch.context() as in_project:
        in_project.chdir(duck.folder)
        duck.sql("create view v as select * from 'rows.csv'")
    target = {
        "type": "duckdb",
        "path": "shop.duckdb",
        "attach": [{"path": "lake.duckdb"}],
        "settings": {"threads": 1},
    }
    duck.write("profiles.yml", {"shop": {"target": "dev", "outputs": {"dev": target}}})
    duck.monitor("t", node={"relation_name": '"lake"."main"."t"'})
    duck.monitor("v")

    assert [table.status for table in duck.run().tables] == ["learning", "learning"]


@pytest.fixture
def open_target(tmp_path):
    """Extensions are sought in an empty folder, and never on the network."""
    config = {"extension_directory": str(tmp_path), "custom_extension_repository": str(tmp_path)}
    config["autoinstall_known_extensions"] = False

    def open_target(**target):
        secrets = tuple(secrets_in(target))
        return connect(Credentials("duckdb", {**target, "config_options": config}, (tmp_path,), secrets))

    return open_target


@pytest.mark.parametrize(
    ("attachment", "sql"),
    [
        (
            {"path": "host=db passwd=it's", "type": "mysql"},
            "'host=db passwd=it''s' (type mysql, read_only True)",
        ),
        (
            {"path": "dbname=shop", "options": {"TYPE": "postgres"}},
            "'dbname=shop' (type postgres, read_only True)",
        ),
        (
            {"path": "", "type": "postgres", "secret": "mine"},
            "'' (type postgres, secret mine, read_only True)",
        ),
        ({"path": "s3://a/b.db", "options": {"key": "'k'"}}, "'s3://a/b.db' (key 'k', read_only True)"),
        ({"path": "md:lake?motherduck_token=t", "alias": "lake"}, "'md:lake' as lake (read_only True)"),
    ],
)
def test_a_connection_string_is_attached_and_not_sought_as_a_file(attachment, sql):
    assert attach_sql(attachment, Credentials("duckdb", {})) == f"attach if not exists {sql}"


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        (
            {"attach": [{"path": "host=127.0.0.1 passwd=horse", "type": "mysql"}]},
            "attach database 1. .*extension",
        ),
        ({"attach": [{"path": "host=127.0.0.1 unheard_of=horse"}]}, "Give its attachment a `type`"),
        (
            {"attach": [{"path": "x", "type": "mysql", "options": {"a b": "horse"}}]},
            "attach database 1",
        ),
        ({"secrets": [{"type": "http", "no_such_field": "horse"}]}, "create the secret dq_secret_1"),
        ({"settings": {"no_such_setting": "horse"}}, "There is no setting no_such_setting"),
        ({"extensions": ["no_such_extension"]}, "could not install no_such_extension"),
    ],
)
def test_a_failure_to_set_up_says_which_step_and_shows_no_secret(open_target, target, complaint):
    with (
        pytest.raises(WarehouseError, match=complaint) as raised,
        closing(open_target(**target)) as warehouse,
    ):
        warehouse.query("select 1")

    assert "horse" not in "".join(traceback.format_exception(raised.value))


def test_a_database_in_memory_can_be_attached_to_a_file_that_is_only_read(open_target, tmp_path):
    duckdb.connect(tmp_path / "shop.duckdb").close()
    with closing(open_target(path="shop.duckdb", attach=[{"path": ":memory:", "alias": "pad"}])) as warehouse:
        names = warehouse.query("select database_name from duckdb_databases() where not internal").rows

    assert sorted(names) == [("pad",), ("shop",)]


@pytest.mark.parametrize(
    ("query", "target"),
    [
        ("?motherduck_token=t", {}),
        ("", {"motherduck_token": "t"}),
        ("?token=older", {"settings": {"motherduck_token": "t"}}),
        ("", {"plugins": [{"module": "motherduck", "config": {"token": "t"}}]}),
    ],
)
def test_motherducks_token_is_set_before_it_is_attached(query, target):
    credentials = Credentials("duckdb", {"attach": [{"path": f"md:lake{query}"}], **target})

    assert [sql for _, sql in set_up_statements(credentials)][1:] == [
        "set motherduck_token = 't'",
        "attach if not exists 'md:lake' (read_only True)",
    ]
