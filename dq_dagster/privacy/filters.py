"""Whether a table's `dq_where` may be repeated in SQL that is stored and shown."""

import re

from dq_dagster.privacy.personal import holds_a_secret, is_personal_name
from dq_dagster.privacy.policy import TablePolicy
from dq_dagster.project.lineage.names import mentioned_in
from dq_dagster.project.project import Project

_LITERAL = re.compile(r"'|\b\d")
#: A shorter text may be part of a filter by chance.
_SHORTEST_SECRET = 6


def may_show_filter(project: Project, policy: TablePolicy, sql: str) -> bool:
    """Not if it may hold a value of a private column, or a secret such as a var or `env_var` can put there."""
    if holds_a_secret(sql) or (_LITERAL.search(sql) and mentioned_in(sql, policy.private)):
        return False
    given = (*project.env.items(), *project.variables.as_written().items())
    found = (str(name) for name, value in given if len(str(value)) >= _SHORTEST_SECRET and str(value) in sql)
    return not any(name.startswith("DBT_ENV_SECRET") or is_personal_name(name) for name in found)
