"""What is ordinary for a table stays quiet, and does not hide what is not."""

from tests.support.orders import Orders, between, found
from tests.support.site import day


def ship(orders, first, last):
    orders.sql(f"update orders set status = 'delivered', paid_at = placed_at where {between(first, last)}")


def test_a_trickle_of_late_rows_and_updated_statuses_stay_quiet(orders):
    for _ in range(8):
        today = orders.today
        orders.add({today - 1: 16, today - 2: 7, today - 5: 2, today - 20: 1})
        ship(orders, today - 3, today - 2)
        assert found(orders.next_day()) == []

    assert found(orders.backfill(40, orders.today - 1)) == []
    orders.sql(f"insert into orders select * from orders where {between(orders.today - 2)}")
    assert found(orders.next_day()) == [(orders.today - 3, "restated", None, "row_count")]


def test_rows_that_move_between_segments_stay_quiet_and_a_lost_segment_does_not(duck):
    orders = Orders(duck, dimensions=["status"])
    orders.sql("update orders set status = 'vip' where id % 40 = 0")
    orders.backfill(40, 44)
    orders.sql(f"update orders set status = 'old' where status = 'new' and {between(42)}")
    orders.sql(f"delete from orders where status = 'vip' and {between(43)}")

    assert [(f.window_start.date(), f.dimension) for f in orders.backfill(40, 44).findings] == [
        (day(43), {"status": "vip"})
    ]


def test_a_large_change_that_keeps_coming_becomes_ordinary(orders):
    kinds = []
    for _ in range(6):
        orders.add({orders.today - 1: 120})
        kinds.append([kind for offset, kind, *_ in found(orders.next_day()) if offset == orders.today - 2])

    assert kinds == [["restated"]] * 3 + [[]] * 3
    orders.add({orders.today - 20: 120})
    assert (orders.today - 20, "restated", None, "row_count") in found(orders.next_day())


def test_a_young_window_may_come_to_look_like_the_old_ones(duck):
    orders = Orders(duck, rules=[{"metric": "row_count", "min": 1}], anomaly_detector={"threshold": 1e9})
    orders.sql(f"update orders set amount = amount / 2 where {between(44)}")
    assert orders.run().status == "pass"
    orders.sql(f"update orders set amount = amount * 2 where {between(43, 44)}")

    assert found(orders.backfill(43, 44)) == [(43, "restated", "amount", "avg")]


def test_a_table_whose_newest_day_always_looks_different_is_learnt(duck):
    orders, flagged = Orders(duck), []
    for _ in range(9):
        ship(orders, 0, orders.today - 1)
        flagged.append(bool(orders.next_day().findings))
    assert flagged == [True] * 5 + [False] * 4

    orders.load(amount="null")
    assert found(orders.run()) == [(54, "anomaly", "amount", "nulls_percent")]


def test_a_small_window_may_gain_a_larger_share_of_late_rows(duck):
    duck.daily("t", [50] * 21)
    duck.monitor("t", time_filter="at", columns=[])
    duck.run(as_of=day(21))
    duck.daily("t", [25, 8, 50], first=19)
    duck.sql("""update t set "at" = "at" - interval 1 hour where rowid >= 21 * 50 and "at" < '2026-01-26'""")

    assert found(duck.run(as_of=day(22)).tables[0]) == [(19, "restated", None, "row_count")]
