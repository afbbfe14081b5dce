import pytest
from desk import ask, get_order


@pytest.mark.parametrize(("order", "status"), [("A1", "shipped"), ("B2", "packed")])
def test_status(order, status):
    assert status in ask(f"Where is order {order}?")


def test_cancelled():
    assert "cancelled" in ask("Is order C3 on its way?")


def test_unknown_order_needs_no_model():
    assert get_order("Z9")["status"] == "unknown"


@pytest.mark.skip(reason="there are no refunds yet")
def test_refund():
    assert "refunded" in ask("Refund order C3.")
