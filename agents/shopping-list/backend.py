"""A shopping list in memory."""


class ShoppingList:
    def __init__(self, items):
        self.items = items

    def execute(self, name, arguments):
        if name == "show_list":
            return {"items": self.items}
        item = str(arguments.get("item", "")).strip().lower()
        if not item:
            return {"error": "Name an item."}
        if name == "add_item":
            self.items.append(item)
            return {"added": item}
        if item not in self.items:
            return {"error": f"{item} is not on the list."}
        self.items.remove(item)
        return {"removed": item}

    def state(self):
        return {"items": self.items}


def create_backend(initial_state):
    return ShoppingList(initial_state.get("items", []))
