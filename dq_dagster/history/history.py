"""The history of one project and target: opening it, and its transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Protocol

from typing_extensions import Self

from dq_dagster.errors import StoreError
from dq_dagster.history.ownership import HistoryIdentity, KnownWarehouse
from dq_dagster.history.store import Store
from dq_dagster.history.transaction import Transaction


class HistoryOwner(Protocol):
    """What the history needs to know of a `Project`."""

    @property
    def name(self) -> str: ...

    def has_package(self, name: str) -> bool: ...


class HistoryUser(Protocol):
    """What the history needs to know of a `RunContext`."""

    @property
    def project(self) -> HistoryOwner: ...

    @property
    def store_url(self) -> str: ...

    @property
    def environment(self) -> str: ...


class History:
    """All that is stored for one project and target. Open it in a `with` block. Threads may share it.

    Attributes:
        environment: The dbt target or the branch deployment.
        name: The store's URL without its secrets.
        exists: False if there was no store and none was to be created. The history then reads as empty.

    Example:
        with History.open(context) as history, history.reading() as tx:
            incidents = tx.incidents.read(only_open=True)
    """

    def __init__(self, store: Store, history: str, environment: str, *, exists: bool) -> None:
        self._store, self._history = store, history
        self.environment, self.name, self.exists = environment, store.name, exists

    @classmethod
    def open(cls, context: HistoryUser, *, create: bool = True) -> Self:
        """Open a run's history, and bring its store up to today's format. Only with `create` is a store made."""
        project, environment = context.project, context.environment
        name, store = f"{project.name}/{environment}", Store(context.store_url)
        history = cls(store, name, environment, exists=store.prepare(create=create))
        if not history.exists:
            store.use_empty_stand_in()
        with History.reading(history) as tx:
            is_new = tx.ownership.read() is None and (create or tx.ownership.has_unclaimed(environment))
        if is_new:
            with history.writing() as tx:
                tx.ownership.register(environment, cache(project.has_package))
        return history

    @staticmethod
    def try_writing(context: HistoryUser) -> bool:
        """Raise what a run would, and change nothing. Returns whether there is a store yet."""
        with Store(context.store_url) as store:
            return store.try_writing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    def disconnect(self) -> None:
        """Close the idle connections, which a forked process must not share. The next transaction opens one."""
        self._store.close()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self._store.reading() as connection:
            yield Transaction(connection, self._history)

    @contextmanager
    def writing(self, *, keep: bool = True) -> Iterator[Transaction]:
        """A transaction that writes. Writers take turns. Without `keep` it is rolled back at the end."""
        with self._store.writing() as connection:
            yield Transaction(connection, self._history)
            if not keep:
                connection.rollback()

    def claiming(self, name: str, *, once: bool = False) -> AbstractContextManager[bool]:
        """Hold one of this history's named locks if nobody else does, and say whether that worked.

        The lock ends with its process, so a holder that was killed keeps nobody waiting.
        With `once`, the name will not be needed again and leaves nothing behind.
        """
        return self._store.claiming(f"{self._history} {name}", once=once)

    def identify(self) -> HistoryIdentity:
        """Which history this is, and of which warehouses. Its key is empty if nothing has been stored in it."""
        with History.reading(self) as tx:
            return tx.ownership.read() or HistoryIdentity("", is_upgraded=False, warehouses=())

    def require_warehouse(self, location: str, *, remember: bool = True) -> None:
        """Refuse any warehouse but the one that the history was measured in, such as a copy of it.

        Args:
            location: `Warehouse.location`. The first that a history remembers becomes its own.
            remember: False if nothing that comes from the warehouse will be stored.
        """
        folder, known = self._store.folder, self.identify().warehouses
        given = KnownWarehouse.at(location, folder)
        if given in known:
            return
        others = [each for each in known if not each.is_same_as(given, folder)]
        if known and len(others) == len(known):
            with History.reading(self) as tx:
                if tx.periods.definitions():
                    raise StoreError(
                        f"The history of the target '{self.environment}' was measured in {known[0].location}, and "
                        f"this is {location}, so nothing was done. For a copy, give another --store or --target. "
                        "If the warehouse has moved, run `dq history accept-warehouse` once with the same options; "
                        "add --also if it only has a second address."
                    )
            # A first run that was pointed at the wrong place, and measured nothing, does not bind the history.
            others = []
        if remember:
            with self.writing() as tx:
                tx.ownership.set_warehouses([*others, given])

    def accept_warehouse(self, location: str, *, also: bool) -> list[str]:
        """Make a warehouse the history's own, with `also` beside the others. Returns the locations of all."""
        others = [each for each in self.identify().warehouses if also and each.location != location]
        with self.writing() as tx:
            tx.ownership.set_warehouses([*others, KnownWarehouse.at(location, self._store.folder)])
        return [*(each.location for each in others), location]
