from itertools import product

import numpy as np
import pytest

from dq_dagster.explaining.cells import OTHER, Segments, Summand, Tally
from dq_dagster.explaining.search import find_concentrations, search

COLUMNS = ("country", "app", "plan")
LABELS = list(product(["DE", "FR", "NZ", "US", None], ["ios", "android", "web"], ["free", "paid"]))
SEGMENTS = Segments(COLUMNS, LABELS)


def having(**where):
    return np.array(
        [all(cell[COLUMNS.index(name)] == value for name, value in where.items()) for cell in LABELS]
    )


def draw_rows(seed, windows=8, batch=1):
    """[window, cell] Rows arrive `batch` at a time."""
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(40, 200, len(LABELS))
    return batch * rng.poisson(sizes * rng.uniform(0.95, 1.05, (windows, 1)) / batch).astype(float)


def blamed(tally, direction):
    return [SEGMENTS.where(blame.candidate) for blame in search(tally, SEGMENTS, direction)]


@pytest.mark.parametrize(
    "where",
    [{"country": None}, {"country": "DE", "app": "ios"}, {"country": "US", "app": "web", "plan": "paid"}],
)
@pytest.mark.parametrize("seed", range(3))
def test_an_outage_is_named_by_just_its_columns(where, seed):
    rows = draw_rows(seed)
    rows[-1, having(**where)] = 0
    assert blamed(Tally.of_rows(rows), -1) == [where]


@pytest.mark.parametrize("batch", [1, 20])
def test_an_even_loss_blames_nobody_although_rows_come_in_batches(batch):
    for seed in range(20):
        rows = draw_rows(seed, batch=batch)
        rows[-1] = batch * np.random.default_rng(seed).binomial((rows[-1] / batch).astype(int), 0.5)
        assert blamed(Tally.of_rows(rows), -1) == []


def test_earlier_faults_do_not_mislead():
    rows = draw_rows(0)
    rows[-3:, having(country="DE")] = 0
    rows[1, having(app="web")] *= 30
    assert blamed(Tally.of_rows(rows), -1) == [{"country": "DE"}]


def test_two_faults_are_two_causes():
    rows = draw_rows(0)
    both = [{"country": "DE", "app": "ios"}, {"country": "NZ", "app": "web"}]
    rows[-1, having(**both[0]) | having(**both[1])] = 0
    assert sorted(blamed(Tally.of_rows(rows), -1), key=str) == both


def test_a_rate_that_is_multiplied_everywhere_does_not_blame_the_segment_where_it_is_always_high():
    rows, rng = 10 * draw_rows(0).astype(int), np.random.default_rng(0)
    rates = np.where(having(country="DE"), 0.1, 0.005) * np.array([1] * 7 + [4])[:, None]
    events = rng.binomial(rows, rates).astype(float)
    assert blamed(Tally(Summand.EVENTS, events, rows.astype(float), events), 1) == []


def test_of_twin_columns_the_first_is_named():
    labels = [("NZ", "New Zealand"), ("DE", "Germany")]
    [suspect] = find_concentrations(["code", "name"], labels, [100, 900], [40, 0])
    assert (suspect.where, suspect.share, suspect.value) == ({"code": "NZ"}, 1, 40)


@pytest.mark.parametrize(
    ("labels", "hits"),
    [
        ([("a",), ("b",)], [10, 90]),
        ([(OTHER,), ("b",)], [100, 0]),
        ([(OTHER,), (OTHER,)], [100, 0]),
        ([("a",), ("b",)], [1, 0]),
    ],
)
def test_hits_that_are_even_or_few_or_unnamed_have_no_segment(labels, hits):
    assert find_concentrations(["column"], labels, [100, 900], hits) == []


def test_two_values_of_one_column_are_two_causes_although_they_hold_most_rows():
    rows = draw_rows(0)
    rows[-1, having(app="ios") | having(app="web")] = 0
    assert sorted(blamed(Tally.of_rows(rows), -1), key=str) == [{"app": "ios"}, {"app": "web"}]
