"""Opening each door through which values can leave, and returning all that comes out as text."""

import base64
import re
import zlib

import dagster as dg
from click.testing import CliRunner

import dq_dagster
from dq_dagster.cli import dq


def printed(site, name, *arguments):
    """The results of a command, run plainly and with --json."""
    words = site.command(name, *arguments)[1:]
    words = [word for word in words if name != "diff" or not word.startswith("--manifest")]
    return [CliRunner().invoke(dq, [*words, *more], catch_exceptions=False) for more in ([], ["--json"])]


def unpacked(file):
    """A page with its compressed blocks."""
    page = file.read_bytes()
    blocks = re.findall(rb'"(eF[\w+/=]+)"', page)
    return page + b"".join(zlib.decompress(base64.b64decode(block)) for block in blocks)


def published(site):
    tables = site.sql("select table_name from information_schema.tables where table_schema = 'main_re'")
    return str([site.sql(f"select * from main_re.{name}") for (name,) in tables])


def dagster_events(instance):
    runs = instance.get_runs()
    return " ".join(dg.serialize_value(event) for run in runs for event in instance.all_logs(run.run_id))


def from_the_history(site):
    """By door, all that can be had without measuring again."""
    options, report = site.options(), site.folder / "report.html"
    commands = [["metrics"], ["incidents", "--all"], ["notify", "--dry-run"], ["publish"]]
    shown = {}
    for name, *arguments in [*commands, ["report", "--with-rows", "--html", report]]:
        results = printed(site, name, *arguments)
        assert results[0].exit_code == 0, results[0].output
        shown[name] = " ".join(result.output for result in results)
    return {
        **shown,
        "report": shown["report"] + str(unpacked(report)),
        "publish": published(site),
        "read_incidents": repr(dq_dagster.read_incidents(**options, resolved=True)),
        "read_samples": repr(dq_dagster.read_samples(**options)),
        "read_test_history": repr(dq_dagster.read_test_history(**options)),
    }
