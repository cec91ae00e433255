"""What can be read and written in one transaction."""

from sqlalchemy import Connection

from dq_dagster.history.asset_owners import AssetOwners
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
    def __init__(self, connection: Connection, environment: str) -> None:
        self.connection = connection
        self.ownership = Ownership(connection, environment)
        self.windows = Windows(connection, environment)
        self.periods = Periods(connection, environment)
        self.columns = KnownColumns(connection, environment)
        self.tests = DbtTestResults(connection, environment)
        self.samples = Samples(connection, environment)
        self.asset_owners = AssetOwners(connection, environment)
        self.incidents = Incidents(connection, environment)
        self.notices = Notices(connection, environment)
        self.outbox = Outbox(connection, environment)
        self.positions = Positions(connection, environment)
        self.pruning = Pruning(connection, environment)
        self.renaming = Renaming(connection, environment)
        self.watches = TableValues(connection, environment, "watch", Watch)
        self.clearances = TableValues(connection, environment, "clearance", Clearance)
        self.last_runs = TableValues(connection, environment, "last_run", LastRun)
        self._environment = environment

    def table_values(self, kind: str, value_type: type[Value]) -> TableValues[Value]:
        """Values of one type, which are stored under the name `kind`."""
        return TableValues(self.connection, self._environment, kind, value_type)
