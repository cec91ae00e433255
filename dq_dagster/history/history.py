"""One environment's history: opening it, and its transactions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from typing_extensions import Self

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

    def claiming(self, name: str, *, once: bool = False) -> AbstractContextManager[bool]:
        """Hold a named lock if nobody else does, and say whether that worked.

        The lock ends with its process, so a holder that was killed keeps nobody waiting.
        With `once`, the name will not be needed again and leaves nothing behind.
        """
        return self.store.claiming(name, once=once)
