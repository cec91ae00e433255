import copy
import shutil

import pytest

from tests.support.orders import DAYS, Orders
from tests.support.site import Site


@pytest.fixture(scope="session")
def _monitored_orders(tmp_path_factory):
    orders = Orders(Site(tmp_path_factory.mktemp("orders") / "shop"))
    assert orders.backfill(DAYS - 20, DAYS - 1).status == "pass"
    return orders, shutil.copytree(orders.site.folder, orders.site.folder.with_name("saved"))


@pytest.fixture
def new_orders(_monitored_orders):
    """Makes orders on DuckDB whose last 20 days have passed, by putting the same files back."""
    orders, saved = _monitored_orders

    def restore():
        shutil.rmtree(orders.site.folder)
        shutil.copytree(saved, orders.site.folder)
        return copy.deepcopy(orders)

    return restore


@pytest.fixture
def orders(new_orders):
    return new_orders()
