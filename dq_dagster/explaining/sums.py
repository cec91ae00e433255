"""Reading a custom metric's SQL as a sum over rows, or as a ratio of two."""

from dataclasses import dataclass, replace

import sqlglot
from sqlglot import exp

from dq_dagster.explaining.cells import Summand
from dq_dagster.explaining.question import Quantity
from dq_dagster.warehouse.dialect import Dialect
from dq_dagster.wording.numbers import Unit


class _NotASum(Exception):
    pass


@dataclass(frozen=True)
class _Sums:
    """`factor` times the sum of `amount`, over the sum of `weight` if there is one. With neither it is a constant."""

    factor: float = 1.0
    amount: str | None = None
    weight: str | None = None
    #: Whether the last of the sums only counts rows.
    counts_rows: bool = False


def read_sums(aggregate: str, dialect: Dialect) -> Quantity | None:
    """The quantity that an aggregate measures, or None if it cannot be split among rows, as a median cannot.

    Example:
        >>> quantity = read_sums("100.0 * sum(stalled) / nullif(sum(viewers), 0)", dialect)
        >>> quantity.factor, quantity.is_ratio
        (100.0, True)
    """
    try:
        sums = _Reader(dialect).read(sqlglot.parse_one(aggregate, dialect=dialect.name))
    except (_NotASum, sqlglot.errors.SqlglotError):
        return None
    if sums.amount is None or not sums.factor:
        return None
    amount = sums.amount if sums.factor > 0 else f"-({sums.amount})"
    # A total and an average are of each row's own number. Any other ratio is a rate, as of stalls among viewers.
    is_of_rows = sums.weight is None or sums.counts_rows
    return Quantity(
        summand=Summand.VALUES if is_of_rows else Summand.EVENTS,
        amount=amount,
        weight=sums.weight or "1",
        is_ratio=sums.weight is not None,
        factor=abs(sums.factor),
        unit=Unit.VALUE,
        number=amount if is_of_rows else None,
    )


def one_if(condition: str) -> str:
    return f"case when {condition} then 1 else 0 end"


class _Reader:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def read(self, node: exp.Expr) -> _Sums:
        match node:
            # These only guard against an empty window, or choose a type or the digits.
            case exp.Paren() | exp.Cast() | exp.Nullif() | exp.Coalesce() | exp.Round():
                return self.read(node.this)
            case exp.Literal() if node.is_number:
                return _Sums(float(node.name))
            case exp.Neg():
                return _multiply(self.read(node.this), _Sums(-1.0))
            case exp.Mul():
                return _multiply(self.read(node.this), self.read(node.expression))
            case exp.Div() | exp.SafeDivide():
                return _divide(self.read(node.this), self.read(node.expression))
            case exp.Add() | exp.Sub():
                sign = _Sums(1.0 if isinstance(node, exp.Add) else -1.0)
                return self._add(self.read(node.this), _multiply(self.read(node.expression), sign))
            case exp.Case() if len(node.args["ifs"]) == 1:
                return self._read_guarded(node.args["ifs"][0])
            case exp.If():
                return self._read_guarded(node)
            case exp.Filter():
                return self._read_aggregate(node.this, self._sql(node.expression.this))
            case _:
                return self._read_aggregate(node, "true")

    def _read_guarded(self, branch: exp.If) -> _Sums:
        """Such as `case when sum(b) = 0 then null else sum(a) / sum(b) end`: the one result that is no constant."""
        otherwise = branch.args.get("false") or (branch.parent and branch.parent.args.get("default"))
        results = [each for each in (branch.args["true"], otherwise) if each and each.find(exp.AggFunc)]
        if len(results) != 1:
            raise _NotASum
        return self.read(results[0])

    def _read_aggregate(self, node: exp.Expr, condition: str) -> _Sums:
        if not isinstance(node, exp.Sum | exp.Avg | exp.Count | exp.CountIf) or node.find(exp.Distinct):
            raise _NotASum
        value = "1" if node.this is None or isinstance(node.this, exp.Star) else self._sql(node.this)
        if isinstance(node, exp.CountIf):
            return _Sums(amount=one_if(f"{condition} and {value}"), counts_rows=True)
        count = one_if(f"{condition} and {value} is not null")
        if isinstance(node, exp.Count):
            return _Sums(amount=count, counts_rows=True)
        amount = self._dialect.as_double(f"case when {condition} then {value} end")
        return _Sums(amount=amount) if isinstance(node, exp.Sum) else _Sums(1.0, amount, count, True)

    def _add(self, left: _Sums, right: _Sums) -> _Sums:
        weight = left.weight or right.weight
        # In `1 - a / b` the constant is b / b.
        sides = [replace(s, amount=weight, weight=weight) if s.amount is None else s for s in (left, right)]
        if any(side.amount is None or side.weight != weight for side in sides):
            raise _NotASum
        terms = [f"{self._dialect.float_literal(side.factor)} * coalesce({side.amount}, 0)" for side in sides]
        counts_rows = all(side.counts_rows for side in (left, right) if side.amount)
        return _Sums(1.0, f"({' + '.join(terms)})", weight, counts_rows)

    def _sql(self, node: exp.Expr) -> str:
        return f"({node.sql(dialect=self._dialect.name, comments=False)})"


def _multiply(left: _Sums, right: _Sums) -> _Sums:
    if left.amount and right.amount:
        raise _NotASum
    return replace(left if left.amount else right, factor=left.factor * right.factor)


def _divide(left: _Sums, right: _Sums) -> _Sums:
    if not right.factor or right.weight or (right.amount and (left.weight or not left.amount)):
        raise _NotASum
    quotient = replace(left, factor=left.factor / right.factor)
    return replace(quotient, weight=right.amount, counts_rows=right.counts_rows) if right.amount else quotient
