"""Publishing replaces every row, so it must come from the history that the published rows came from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from dq_dagster.errors import WarehouseError
from dq_dagster.history.ownership import HistoryIdentity
from dq_dagster.warehouse.writer import Existing, Writer

#: The published tables whose rows only their history can give again.
_RECORDS = ("re_data_base_metrics", "re_data_test_history", "re_data_schema_changes")


@dataclass(frozen=True)
class LossGuard:
    """Refuses another history, such as a fresh container's or another project's, and an old copy of the same one."""

    identity: HistoryIdentity
    #: The published names, in every form, of the tables that the history knows.
    table_names: Collection[str]
    #: When the history's last window was stored, in seconds since 1970.
    measured_until: float
    take_over: bool

    def __call__(self, writer: Writer, published: Mapping[str, Existing]) -> None:
        if self.take_over and self.table_names:
            return
        for existing in filter(None, map(published.get, _RECORDS)):
            names = _read_distinct(writer, existing, "table_name")
            if names and not self._is_source(writer, published, names):
                raise self._refusal(existing, min(filter(None, names), default="dbt's tests"))
        if metrics := published.get(_RECORDS[0]):
            name, computed_on = (writer.names([column]) for column in ("table_name", "computed_on"))
            newest = f"select {name}, {writer.dialect.epoch(f'max({computed_on})')} from {metrics.relation}"
            for table, measured_at in writer.execute(f"{newest} group by {name}"):
                if measured_at > self.measured_until:
                    raise self._refusal(metrics, table)

    def _is_source(self, writer: Writer, published: Mapping[str, Existing], names: set[str]) -> bool:
        monitored = published.get("re_data_monitored")
        if keys := _read_distinct(writer, monitored, "history_key") - {None}:
            return keys == {self.identity.key}
        # The first release published no key, and neither does a project that monitors no table.
        may_lack_key = self.identity.is_upgraded or not _read_distinct(writer, monitored, "name")
        return may_lack_key and not names.isdisjoint(self.table_names)

    def _refusal(self, existing: Existing, table: str) -> WarehouseError:
        otherwise = ", choose another --schema, or drop them with --take-over" if self.table_names else ""
        return WarehouseError(
            f"{existing.relation} has rows about {table} that this history lacks, so nothing was written. "
            f"Name the history that they came from with --store or DQ_STORE{otherwise}."
        )


def _read_distinct(writer: Writer, existing: Existing | None, column: str) -> set[str]:
    if existing is None or column not in existing.columns:
        return set()
    return {
        value
        for (value,) in writer.execute(f"select distinct {writer.names([column])} from {existing.relation}")
    }
