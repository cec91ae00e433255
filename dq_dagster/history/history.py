"""One environment's history: opening it, and its transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from typing_extensions import Self

from dq_dagster.history.ownership import HistoryIdentity, KnownWarehouse, OtherWarehouse
from dq_dagster.history.store import Store
from dq_dagster.history.transaction import Transaction


class HistoryUser(Protocol):
    """What the history needs to know of a `RunContext`."""

    @property
    def store_url(self) -> str: ...

    @property
    def environment(self) -> str: ...


class History:
    """Open it in a `with` block. Threads may share it.

    With `create=False`, a history that is not there yet reads as empty, and `exists` is false.
    """

    def __init__(self, url: str, environment: str, *, create: bool = True) -> None:
        self.environment = environment
        self.store = Store(url)
        #: The URL without its secrets.
        self.name = self.store.name
        self.exists = self.store.prepare(create=create)
        if not self.exists:
            self.store.use_empty_stand_in()

    @classmethod
    def open(cls, context: HistoryUser, *, create: bool = True) -> Self:
        return cls(context.store_url, context.environment, create=create)

    @staticmethod
    def try_writing(context: HistoryUser) -> bool:
        """Raise what a run would, and change nothing. Returns whether there is a history yet."""
        with Store(context.store_url) as store:
            return store.try_writing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self.store.reading() as connection:
            yield Transaction(connection, self.environment)

    @contextmanager
    def writing(self, *, keep: bool = True) -> Iterator[Transaction]:
        """Writers take turns, and all that one writes is stored or none. Without `keep` it is a rehearsal."""
        with self.store.writing() as connection:
            yield Transaction(connection, self.environment)
            if not keep:
                connection.rollback()

    def identify(self) -> HistoryIdentity:
        with self.writing() as tx:
            tx.ownership.register()
            identity = tx.ownership.read()
        assert identity
        return identity

    def require_warehouse(self, location: str, *, remember: bool = True) -> None:
        """Refuse any warehouse but the one that the history was measured in, such as a copy of it.

        Args:
            location: `Warehouse.location`. The first that a history is given becomes its own.
            remember: False in a dry run, which changes nothing.
        """
        folder = self.store.folder
        given = KnownWarehouse.at(location, folder)
        with History.reading(self) as tx:
            identity = tx.ownership.read()
            if identity and given in identity.warehouses:
                return
            # A first run that was pointed at the wrong place, and measured nothing, does not bind the history.
            known = identity.warehouses if identity and tx.periods.definitions() else ()
        others = [each for each in known if not each.is_same_as(given, folder)]
        if known and len(others) == len(known):
            raise OtherWarehouse(
                f"The history of the target '{self.environment}' was measured in {known[0].location}, and this is "
                f"{location}, so nothing was done. For a copy, give another --store or --target. If the warehouse "
                "has moved, run `dq history accept-warehouse` once with the same options; add --also if it only "
                "has a second address."
            )
        if remember:
            with self.writing() as tx:
                tx.ownership.register()
                tx.ownership.set_warehouses([*others, given])

    def accept_warehouse(self, location: str, *, also: bool) -> list[str]:
        """Make a warehouse the history's own, with `also` beside the others. Returns the locations of all."""
        given, known = KnownWarehouse.at(location, self.store.folder), self.identify().warehouses
        accepted = [*(each for each in known if also and each.location != location), given]
        with self.writing() as tx:
            tx.ownership.set_warehouses(accepted)
        return [each.location for each in accepted]

    def claiming(self, name: str, *, once: bool = False) -> AbstractContextManager[bool]:
        """Hold a named lock if nobody else does, and say whether that worked.

        The lock ends with its process, so a holder that was killed keeps nobody waiting.
        With `once`, the name will not be needed again and leaves nothing behind.
        """
        return self.store.claiming(name, once=once)
