"""Only types that the screen knows can be read from the history for an output."""

import inspect
import json
from dataclasses import dataclass
from typing import get_args, get_type_hints

import pytest

import dq_dagster
from dq_dagster.history import Transaction
from dq_dagster.privacy.screened_history import ScreenedHistory
from dq_dagster.privacy.screening import CONTAINERS, WITH_VALUES, WITHOUT_VALUES
from dq_dagster.project.context import RunContext
from tests.support.site import day


@dataclass
class Commonest:
    value: str


def classes_in(hint):
    """Those that the screen would meet in a value of this type."""
    for part in get_args(hint):
        yield from classes_in(part)
    if inspect.isclass(hint) and not get_args(hint):
        yield hint
        for part in get_type_hints(hint).values() if hint in CONTAINERS else ():
            yield from classes_in(part)


def test_the_screen_knows_all_that_the_history_can_return():
    sections = [type(section) for section in vars(Transaction(None, "")).values() if section]
    methods = [m for section in sections for name, m in vars(section).items() if name[0] != "_"]
    returned = {each for method in methods for each in classes_in(get_type_hints(method)["return"])}

    assert WITH_VALUES & returned
    assert returned <= WITHOUT_VALUES | CONTAINERS | WITH_VALUES


def test_a_type_that_the_screen_does_not_know_is_refused(duck):
    duck.monitor("t")
    with ScreenedHistory.open(RunContext.of(**duck.options())) as history:
        with history.writing() as tx:
            tx.table_values("commonest", Commonest).write("model.shop.t", Commonest("zebras"))
        with history.reading() as tx, pytest.raises(TypeError, match="Privacy does not know Commonest"):
            tx.table_values("commonest", Commonest).read("model.shop.t")


@pytest.mark.parametrize(("private", "age"), [("email", 7200), ("seen_at", None)])
def test_a_stale_source_tells_its_age_unless_its_load_time_is_private(duck, private, age):
    key = "source.shop.raw.people"
    duck.daily("t", [1])
    duck.monitor("t", time_filter="at")
    duck.nodes[key] = {
        **{"unique_id": key, "resource_type": "source", "name": "people", "source_name": "raw"},
        **{"fqn": ["shop", "raw", "people"], "package_name": "shop", "loaded_at_field": "seen_at"},
        "meta": {"dq_private_columns": [private]},
    }
    stale = {"unique_id": key, "status": "warn", "max_loaded_at_time_ago_in_s": 7200}
    metadata = {"invocation_id": "1", "generated_at": f"{day(1)}T00:00:00Z"}
    duck.write("sources.json", json.dumps({"metadata": metadata, "results": [stale]}))

    found = duck.run(as_of=day(1), run_results=duck.folder / "sources.json").findings
    stored = [finding for each in dq_dagster.read_incidents(**duck.options()) for finding in each.findings]

    assert [each.value for each in (*found, *stored) if each.kind == "stale_source"] == [age, age]
