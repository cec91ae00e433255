"""The guides, done in order in the practice project, must print what they show."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from dq_dagster.cli import dq
from tests.support.docs import GUIDES, ROOT
from tests.support.services import web_server
from tests.support.site import PROGRAMS

#: The day on which the guides' output was made.
NOW = "2027-01-02 09:00:00+00:00"
#: The commands of the paths that a guide shows and does not take.
NOT_TAKEN = ("dq incidents expected", "dq incidents mute")


@pytest.fixture
def pager(monkeypatch):
    with web_server() as server:
        for name, value in server.variables("pager").items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def shop(tmp_path, monkeypatch):
    shop = shutil.copytree(ROOT / "examples" / "tutorial", tmp_path / "shop")
    loader = shop / "macros" / "load_orders.sql"
    loader.write_text(loader.read_text().replace("now()", f"timestamptz '{NOW}'"))
    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=":")
    monkeypatch.chdir(shop)
    return shop


def run(line):
    program, *words = shlex.split(line)
    if program == "dbt":
        subprocess.run([program, *words], check=True, capture_output=True)
        return ""
    has_clock = any(option.name == "as_of" for option in dq.commands[words[0]].params)
    result = CliRunner().invoke(dq, [*words, "--as-of", NOW] if has_clock else words, catch_exceptions=False)
    assert result.exit_code in (0, 1), f"{line}\n{result.output}"
    return result.output


def edit_model(sql):
    """A guide shows either the whole model, or a line that replaces the one which starts like it."""
    model = Path("models/stg_orders.sql")
    start = re.escape(" ".join(sql.split()[:2]))
    model.write_text(sql if "select" in sql else re.sub(rf" *{start}.*\n", sql, model.read_text()))


def without_figures(text):
    """So that tuning a band does not outdate a guide."""
    return [" ".join(re.sub(r"\d[\d,.]*", "0", line).split()) for line in text.splitlines()]


def test_the_guides_print_what_they_show(shop, pager):
    printed, shown = "", 0
    for guide in GUIDES[:3]:
        for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", guide.read_text()):
            if language == "sh":
                lines = re.findall(r"(?m)^(?:dq|dbt) .*", block)
                printed = "".join(run(line) for line in lines if not line.startswith(NOT_TAKEN))
            elif language == "sql":
                edit_model(block)
            elif block.startswith("checks:"):
                Path("dq_checklist.yml").write_text(block)
            elif language == "text":
                output = "\n".join([printed, *(page["text"] for page in pager.pages)])
                missing = set(without_figures(block)) - {"…", *without_figures(output)}
                assert not missing, f"{guide.name} shows:\n{block}\nThe output is:\n{output}"
                shown += 1
    assert shown > 10
