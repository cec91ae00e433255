"""Deciding whether a model needs a trial by production's monitors, and what its outcome is worth."""

import logging
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from dq_dagster.diffing.compare.table_pair import TablePair
from dq_dagster.diffing.options import Scope
from dq_dagster.diffing.results import ModelDiff, MonitorCheck, NotCompared
from dq_dagster.errors import DqError
from dq_dagster.model.finding import Finding
from dq_dagster.project.artifacts.references import foreign_keys, tables_named
from dq_dagster.project.commits import Commits
from dq_dagster.project.config.rules import MatchRule
from dq_dagster.project.config.settings import TableSettings
from dq_dagster.project.config.tables import settings_of
from dq_dagster.project.config.variables import FILES_WITH_VARS
from dq_dagster.project.files import parse_yaml
from dq_dagster.project.project import Project
from dq_dagster.warehouse.execution import on_behalf_of

if TYPE_CHECKING:
    from dq_dagster.diffing.comparison import Comparison
    from dq_dagster.diffing.monitors.trials import BranchTrials

logger = logging.getLogger(__name__)


class MonitorChecks:
    """The monitors of a comparison's models. Each table is tried once, and threads may share it."""

    def __init__(self, comparison: "Comparison") -> None:
        self._comparison = comparison
        self._outcomes: dict[TablePair, tuple[tuple[Finding, ...], MonitorCheck]] = {}

    def add_to(self, model: ModelDiff, scope: Scope, *, is_wanted: bool = True) -> ModelDiff:
        """The model's result with `monitors` and `monitor_check`. A failure here never changes its verdict."""
        try:
            with on_behalf_of(model.id):
                settings = self._settings_in_production(model)
                if settings is None:
                    return model
                if not is_wanted:
                    raise NotCompared("this diff was asked to leave them out")
                findings, check = self._check(model, scope, settings)
        except DqError as error:
            findings, check = (), MonitorCheck("not_checked", str(error))
        except Exception as error:
            logger.exception("Could not check the monitors of %s", model.name)
            findings, check = (
                (),
                MonitorCheck("not_checked", f"an unexpected {type(error).__name__}; see the log"),
            )
        return replace(model, monitors=findings, monitor_check=check)

    def _settings_in_production(self, model: ModelDiff) -> TableSettings | None:
        """None unless the base monitors the model, and the branch still has it."""
        node = self._comparison.builds.base.manifest.tables.get(model.id)
        if node is None or model.change == "removed" or not node.get("relation_name"):
            return None
        settings = settings_of(node, self._production.table_defaults)
        return settings if settings.monitored else None

    def _check(
        self, model: ModelDiff, scope: Scope, settings: TableSettings
    ) -> tuple[tuple[Finding, ...], MonitorCheck]:
        if not self._comparison.settings(model.id).diff_monitor_periods:
            raise NotCompared("diff_monitor_periods is 0")
        is_alike = _has_the_same_rows(model, self._comparison.table(model.id, scope))
        if is_alike and not self._is_held_to_a_changed_table(model.id, settings):
            return (), MonitorCheck("passed")
        # Monitors watch the whole model, whichever of its rows and columns a check compares.
        pair = self._comparison.table(model.id, Scope(max_rows=scope.max_rows))
        pair.check_size()
        if pair not in self._outcomes:
            self._outcomes[pair] = self._trials.run(model.id, pair, settings)
        findings, check = self._outcomes[pair]
        if pair.doubt and check.status == "passed":
            raise pair.doubt.as_refusal()
        return findings, check

    def _is_held_to_a_changed_table(self, key: str, settings: TableSettings) -> bool:
        """Whether a foreign key or a `matches` rule could trip, although the table's own rows are the same."""
        lineage = self._comparison.lineage
        manifest = lineage.manifests.base
        matched = (rule.other.table for rule in settings.rules if isinstance(rule, MatchRule))
        others = [
            *(foreign_key.parent for foreign_key in foreign_keys(manifest, key)),
            *(node for name in matched for node in tables_named(manifest, name)),
        ]
        return any(node and node["unique_id"] in lineage.affected for node in others)

    @cached_property
    def _production(self) -> Project:
        """The base's project. A manifest holds no vars, so they are taken from git where it has them."""
        project = self._comparison.builds.base.project
        texts = map(Commits(project.directory).read_before_branching, FILES_WITH_VARS)
        files = [file for text in texts if text and isinstance(file := parse_yaml(text), dict)]
        if not files:
            return project
        declared = next((file["vars"] for file in files if file.get("vars")), None) or {}
        production = project.with_options().seen_through(project.manifest)
        production.variables = production.variables.with_settings_from(declared)
        return production

    @cached_property
    def _trials(self) -> "BranchTrials":
        # Monitoring loads numpy and SQLAlchemy, which a diff of unmonitored models does without.
        from dq_dagster.diffing.monitors.trials import BranchTrials

        return BranchTrials(self._comparison, self._production)


def _has_the_same_rows(model: ModelDiff, pair: TablePair) -> bool:
    """Whether every value was compared and is equal, so that no monitor can tell the two tables apart."""
    is_partial = model.values is None or model.values.left_out or pair.scope.where or pair.scope.tolerance
    return model.verdict == "same" and not is_partial
