"""Which tables are not worth monitoring, as far as the manifest shows, and why."""

import re

from dq_dagster.onboarding.names import words_of
from dq_dagster.project.artifacts.manifest import Manifest, Node, dependencies, materialization
from dq_dagster.project.config.tables import keys_on

_CALENDAR = re.compile(r"((dim|util|all|fiscal) )*(calendar|dates?|days|time)( (dim|dimension|table))?")
_SPINE_MACROS = ("date_spine", "get_base_dates", "get_date_dimension")
#: The words that put a model in a layer when they begin its name, or name one of its folders.
_STAGING, _INTERMEDIATE = {"stg", "staging"}, {"int", "intermediate"}
_TEMPORARY = {"tmp", "temp", "scratch"}


def reason_to_pass_over(node: Node, manifest: Manifest, *, is_named: bool) -> str | None:
    """What speaks against monitoring a table. Less is asked of one that the user has selected."""
    switches = [written.value for _, key, written in keys_on(node) if key == "monitored"]
    if switches:
        return "monitored already" if any(switches) else "monitoring is switched off"
    if not node.get("relation_name"):
        return "ephemeral, so there is no table"
    if is_named:
        return None
    if node["package_name"] != manifest.project_name:
        return "part of a package"
    if node["resource_type"] == "seed":
        return "a seed, which changes only with the code"
    if _is_date_spine(node):
        return "a date spine, which holds dates and no data"
    if node["resource_type"] != "model" or _is_exposed(node, manifest):
        return None
    return _reason_of_layer(node, has_children=bool(manifest.children[node["unique_id"]]))


def _reason_of_layer(node: Node, *, has_children: bool) -> str | None:
    """Why a model is only a step on the way to others. Monitoring each step would report each fault many times."""
    words = words_of(node["name"])
    folders = [folder.lower() for folder in node["fqn"][1:-1]]
    layers = {*words[:1], *folders}
    if layers & _TEMPORARY or words[-1:] == ["tmp"]:
        return "a temporary model"
    # As a first word these need dbt's double underscore, since `base_rates` is no staging model.
    is_staging = (
        layers & _STAGING or {"base", "src"} & {*folders} or re.match(r"(base|src)_\w+__", node["name"])
    )
    if is_staging and (has_children or dependencies(node)):
        return "a staging copy, whose trouble shows in its source or in the models that read it"
    if has_children and layers & _INTERMEDIATE:
        return "an intermediate model, whose trouble shows in the models that read it"
    if has_children and materialization(node) == "view":
        return "a view between other tables, whose trouble shows in those"
    return None


def _is_date_spine(node: Node) -> bool:
    words = words_of(node["name"])
    if node.get("time_spine") or "spine" in words or " ".join(words) in ("dim date", "dim dates"):
        return True
    # A model that joins data to a spine uses the same macros, and a source called `calendar` may hold bookings.
    is_generated = node["resource_type"] == "model" and not dependencies(node)
    uses_macro = any(macro.endswith(_SPINE_MACROS) for macro in dependencies(node, "macros"))
    return is_generated and (uses_macro or bool(_CALENDAR.fullmatch(" ".join(words))))


def _is_exposed(node: Node, manifest: Manifest) -> bool:
    """Whether a dashboard or another exposure reads the model, so that its trouble reaches people directly."""
    return any(node["unique_id"] in dependencies(exposure) for exposure in manifest.exposures.values())
