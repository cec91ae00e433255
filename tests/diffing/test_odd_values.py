"""Values at the edge of what a type holds, and types that two engines spell differently."""

import pytest

from tests.support.branch import Branch, counts
from tests.support.site import Site

pytest_plugins = ["tests.support.branch"]

MOST = 10**38 - 1
WIDEST = "id int, v decimal(38, 0)"
BEFORE, AFTER = (
    [(1, MOST), (2, -MOST), (3, MOST), (4, MOST)],
    [(1, MOST), (2, MOST), (3, MOST - 1), (4, None)],
)


@pytest.fixture(params=["duckdb", "postgres"])
def local(request, tmp_path):
    return Branch(
        Site(tmp_path / "shop", request.getfixturevalue("postgres") if request.param == "postgres" else None)
    )


@pytest.fixture
def across(duck, postgres, tmp_path):
    return Branch(duck, Site(tmp_path / "production", postgres))


def test_the_largest_decimals(local):
    for tolerance, changed in ((None, 3), (0.5, 3), (1, 2)):
        model = local.compare(WIDEST, BEFORE, AFTER, diff_key="id", diff_tolerance=tolerance)
        assert counts(model) == (0, 0, changed, 4 - changed)
    assert counts(local.compare(WIDEST, BEFORE, AFTER, diff_tolerance=0.5)) == (3, 3, 0, 1)

    before = [(1, MOST), (2, 50), (3, 0), (4, None)]
    model = local.compare(
        WIDEST, before, [(1, 1.5), *before[1:]], now="id int, v decimal(38, 10)", diff_key="id"
    )
    assert counts(model) == (0, 0, 1, 3)

    fractions = [(1, 0), (2, -0.5), (3, 0.25)]
    model = local.compare("id int, v decimal(38, 2)", fractions, fractions, now="id int, v decimal(9, 9)")
    assert counts(model) == (0, 0, 0, 3)


def test_a_nul_in_json(local):
    before = [(1, r'{"a":"x\u0000"}'), (2, r'"\u0000"'), (3, r'"\u0000"'), (4, r'"\\u0000"')]
    after = [(1, r'{"a": "x\u0000"}'), (2, '""'), (3, r'"\u2400"'), (4, r' "\\u0000"')]
    model = local.compare("id int, v json", before, after, diff_key="id", options={"samples": 5})

    assert [sample.key["id"] for sample in model.values.samples] == [2, 3]


@pytest.mark.parametrize(
    ("columns", "before", "after", "changed"),
    [
        (WIDEST, BEFORE, AFTER, 3),
        ("id int, v char(5)", [(1, "ab"), (2, "c")], [(1, "ab"), (2, "d")], 1),
        (
            "id int, v bytea",
            [(1, "ab"), (2, r"\xff"), (3, r"\x00"), (4, None), (5, "")],
            [(1, "ab"), (2, r"\xff"), (3, r"\x01"), (4, None), (5, "")],
            1,
        ),
    ],
)
def test_across_engines(across, columns, before, after, changed):
    model = across.compare(columns, before, after, diff_key="id", options={"allow_download": True})

    assert counts(model) == (0, 0, changed, len(before) - changed)
