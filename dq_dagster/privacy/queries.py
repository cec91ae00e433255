"""Policies for SQL that is not a model's: a custom metric, a user's query, and the failing rows of a dbt test."""

import re
from collections.abc import Sequence

from dq_dagster.privacy.inheritance import Inheritance
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.lineage.names import mentioned_in

#: What dbt's own generic tests call the tested column and its count.
_GENERIC_COLUMNS = ("unique_field", "value_field", "from_field", "n_records")


def find_exposure(build: Inheritance, table_id: str, expression: str) -> str | None:
    """Why an expression over a table may give a private value. With a subquery, it can read other tables too."""
    has_subquery = re.search(r"(?i)\bfrom\b", expression)
    table_ids = [table_id, *(build.declared.table_names.named_in(expression) if has_subquery else ())]
    if not any(build.of(key).policy.has_private for key in table_ids):
        return None
    if expression.lower() in (build.columns(table_id) or ()):
        return f"{expression} is private" if build.of(table_id).policy.hides(expression) else None
    return build.flow(
        f'select (\n{expression}\n) as dq_value from "{table_id}"', table_ids
    ).describe_exposure()


def policy_of_query(build: Inheritance, sql: str, columns: Sequence[str]) -> TablePolicy:
    """The policy for a query's result.

    A result column is private if a private value can reach it. All are if the SQL cannot be followed.
    """
    table_ids = build.declared.table_names.named_in(sql)
    policies = [build.of(key).policy for key in table_ids]
    if not any(policy.has_private for policy in policies):
        return TablePolicy()
    if error := next((policy.error for policy in policies if policy.error), None):
        return TablePolicy.closed(error=error)
    flow = build.flow(sql, table_ids)
    if flow.outputs is None or len(flow.outputs) != len(columns):
        return TablePolicy(has_private=True, private=frozenset(columns))
    private = frozenset(name for name, carried in zip(columns, flow.carried.values(), strict=True) if carried)
    return TablePolicy(bool(private), private)


def policy_of_test(build: Inheritance, test_id: str, sql: str | None, columns: Sequence[str]) -> TablePolicy:
    """Rows that a test chose by a private column tell of its values, so none of them is shown."""
    manifest = build.project.manifest
    test = manifest.raw["nodes"].get(test_id)
    if test is None:
        return TablePolicy.closed()
    table_ids = [parent["unique_id"] for parent in manifest.parents(test)]
    table_ids += build.declared.table_names.read_by_hand(test, test.get("raw_code") or "")
    policies = {key: build.of(key).policy for key in table_ids}
    private = frozenset().union(*(policy.private for policy in policies.values()))
    written = f"{sql} {test.get('raw_code')} {test.get('test_metadata')}"
    if any(policy.error for policy in policies.values()) or mentioned_in(written, private):
        return TablePolicy.closed(note="No rows are kept, as the test reads a private column.")
    if not any(policy.has_private for policy in policies.values()):
        return TablePolicy(private=private)

    # Only known names are shown: a column of unknown origin may be a whole row in one value.
    is_generic = bool(test.get("test_metadata"))
    public = set(_GENERIC_COLUMNS if is_generic else ())
    for key, policy in policies.items():
        known = build.columns(key) or manifest.tables[key].get("columns") or ()
        public |= {name.lower() for name in known if not policy.hides(name)}
    public -= private
    # The SQL may still put a private value under such a name.
    for version in [sql] if sql else [] if is_generic else build.code.versions(test):
        flow = build.flow(version, {*table_ids, *build.declared.table_names.named_in(version)})
        shape = flow.shape
        public = {name for name in public if shape and not flow.carried.get(name, not shape.is_exact)}
    left_out = [name for name in dict.fromkeys(columns) if name not in public]
    notes = (f"Left out, as they are or may be private: {', '.join(left_out)}.",) if left_out else ()
    return TablePolicy(has_private=True, public=frozenset(public), notes=notes)
