"""What a run established about a table's privacy, for readers that cannot ask the warehouse."""

from dataclasses import dataclass

from dq_dagster.model.series import Series


@dataclass(frozen=True)
class Clearance:
    #: A digest of the privacy settings on the table and upstream of it. The rest holds only while they are the same.
    settings: str
    #: The custom metrics whose SQL was found to pass on no private value.
    series: tuple[Series, ...] = ()
    #: This field and those below are copies of the table's `TablePolicy`.
    has_private: bool = False
    private: frozenset[str] = frozenset()
    public: frozenset[str] | None = None
    error: str | None = None
