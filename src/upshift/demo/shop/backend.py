"""A shop in memory. Each episode gets a fresh one, with the returns in its case's `initial_state`."""

import copy
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

ORDERS: dict[str, Json] = {
    "A-501": {"item": "Ridge tent", "status": "delivered", "date": "2026-10-12"},
    "A-502": {"item": "Ember stove", "status": "shipped", "date": "2026-10-18"},
    "A-503": {"item": "Moss sleeping bag", "status": "being packed", "date": "2026-10-19"},
    "A-504": {"item": "Glow lantern", "status": "delivered", "date": "2026-10-09"},
}
PRODUCTS: dict[str, Json] = {
    "tent": {"name": "Ridge tent", "price": 249, "in_stock": 7},
    "stove": {"name": "Ember stove", "price": 59, "in_stock": 12},
    "sleeping bag": {"name": "Moss sleeping bag", "price": 129, "in_stock": 3},
    "lantern": {"name": "Glow lantern", "price": 35, "in_stock": 0},
}
POLICIES = {
    "returns": "Unused items can be returned within 45 days of delivery.",
    "shipping": "Shipping is free on orders over $75, and $6 otherwise.",
    "warranty": "Tents have a warranty of 5 years, and everything else of 2 years.",
    "price_match": "We match any lower price that you find within 14 days of your order.",
}


class Shop:
    def __init__(self, initial_state: Json) -> None:
        self.returns: list[Json] = copy.deepcopy(initial_state.get("returns", []))

    def state(self) -> Json:
        return {"returns": copy.deepcopy(self.returns)}

    def execute(self, name: str, arguments: Json) -> Json:
        if name not in TOOLS:
            return {"error": f"there is no tool named {name}"}
        tool, needed = TOOLS[name]
        if missing := [key for key in needed if not (isinstance(arguments.get(key), str) and arguments[key])]:
            return {"error": f"{missing[0]} must be given, as text"}
        return tool(self, *(arguments[key] for key in needed))

    def get_order(self, order_id: str) -> Json:
        order = ORDERS.get(order_id.upper())
        return {"order_id": order_id.upper(), **order} if order else {"error": f"order {order_id} was not found"}

    def check_stock(self, product: str) -> Json:
        found = [details for kind, details in PRODUCTS.items() if kind in product.lower()]
        return dict(found[0]) if found else {"error": f"the shop does not sell {product}"}

    def read_policy(self, topic: str) -> Json:
        return {"text": POLICIES[topic]} if topic in POLICIES else {"error": f"the topics are {', '.join(POLICIES)}"}

    def start_return(self, order_id: str, reason: str) -> Json:
        order = self.get_order(order_id)
        if "error" in order:
            return order
        if order["status"] != "delivered":
            return {"error": f"order {order_id} has not been delivered yet"}
        if any(one["order_id"] == order["order_id"] for one in self.returns):
            return {"error": f"order {order_id} already has a return"}
        number = 701 + len(self.returns)
        self.returns.append({"return_id": f"RET-{number}", "order_id": order["order_id"], "reason": reason})
        return dict(self.returns[-1])


# send_reply is a terminal tool, so it never reaches the backend.
TOOLS: dict[str, tuple[Callable[..., Json], list[str]]] = {
    "get_order": (Shop.get_order, ["order_id"]),
    "check_stock": (Shop.check_stock, ["product"]),
    "read_policy": (Shop.read_policy, ["topic"]),
    "start_return": (Shop.start_return, ["order_id", "reason"]),
}


def create_backend(initial_state: Json) -> Shop:
    return Shop(initial_state)
