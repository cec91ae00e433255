"""The history as every output reads it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from typing_extensions import Self

from dq_dagster.history import History, Transaction
from dq_dagster.history.section import Section
from dq_dagster.privacy.policies import Privacy
from dq_dagster.project.context import RunContext


class ScreenedHistory(History):
    """Whatever its `reading` transactions return has passed privacy, whenever it was stored.

    `writing` is not screened, as what is read there is written back. To show something that was read there,
    pass it through `privacy.screen`.
    """

    privacy: Privacy

    @classmethod
    def open(cls, context: RunContext, *, create: bool = True) -> Self:  # type: ignore[override]
        history = super().open(context, create=create)
        history.privacy = Privacy.in_history(context.project, history)
        return history

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with super().reading() as tx:
            for name, section in list(vars(tx).items()):
                # Privacy is made from these two, which hold names of columns and no values.
                if isinstance(section, Section) and name not in ("columns", "clearances"):
                    setattr(tx, name, _ScreenedSection(section, self))
            of_kind = tx.table_values
            vars(tx)["table_values"] = lambda *kind: _ScreenedSection(of_kind(*kind), self)
            yield tx


class _ScreenedSection:
    """Screens the result of every method, so that a new query cannot forget to ask."""

    def __init__(self, section: Section, history: ScreenedHistory) -> None:
        self._section, self._history = section, history

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def read(*arguments: Any, **keywords: Any) -> Any:
            found = getattr(self._section, name)(*arguments, **keywords)
            table_id = _table_id(arguments[0]) if arguments else keywords.get("table_id")
            return self._history.privacy.screen(
                list(found) if isinstance(found, Iterator) else found, table_id
            )

        return read


def _table_id(argument: Any) -> str | None:
    """The table that a call is about, from its first argument. A stored window does not name its own table."""
    found = getattr(argument, "table_id", None) or getattr(argument, "id", argument)
    return found if isinstance(found, str) else None
