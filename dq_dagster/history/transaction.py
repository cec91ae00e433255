"""What can be read and written in one transaction."""

from sqlalchemy import Connection

from dq_dagster.history.asset_owners import AssetOwners
from dq_dagster.history.code_revisions import CodeRevisions
from dq_dagster.history.columns import KnownColumns
from dq_dagster.history.dbt_tests import DbtTestResults
from dq_dagster.history.incidents import Incidents, Notices
from dq_dagster.history.outbox import Outbox
from dq_dagster.history.ownership import Ownership
from dq_dagster.history.periods import Periods
from dq_dagster.history.positions import Positions
from dq_dagster.history.pruning import Pruning
from dq_dagster.history.renaming import Renaming
from dq_dagster.history.samples import Samples
from dq_dagster.history.table_values import TableValues, Value
from dq_dagster.history.windows import Windows
from dq_dagster.model.clearance import Clearance
from dq_dagster.model.state import LastRun
from dq_dagster.model.watch import Watch


class Transaction:
    def __init__(self, connection: Connection, history: str) -> None:
        self.ownership = Ownership(connection, history)
        self.windows = Windows(connection, history)
        self.periods = Periods(connection, history)
        self.columns = KnownColumns(connection, history)
        self.tests = DbtTestResults(connection, history)
        self.samples = Samples(connection, history)
        self.asset_owners = AssetOwners(connection, history)
        self.incidents = Incidents(connection, history)
        self.notices = Notices(connection, history)
        self.outbox = Outbox(connection, history)
        self.positions = Positions(connection, history)
        self.pruning = Pruning(connection, history)
        self.renaming = Renaming(connection, history)
        self.code = CodeRevisions(connection, history)
        self.watches = TableValues(connection, history, "watch", Watch)
        self.clearances = TableValues(connection, history, "clearance", Clearance)
        self.last_runs = TableValues(connection, history, "last_run", LastRun)
        self._connection, self._history = connection, history

    def table_values(self, kind: str, value_type: type[Value]) -> TableValues[Value]:
        """Values of one type, which are stored under the name `kind`."""
        return TableValues(self._connection, self._history, kind, value_type)
