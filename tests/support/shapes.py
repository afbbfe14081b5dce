"""JSON as a careless host or application may send it."""


def each_wrong_type(value):
    """Put values of other types at each place in `value` in turn, and yield while one is there."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        right = value[key]
        for value[key] in (None, 1, "x", [], [1], [{}], {"x": {}}):
            yield
        value[key] = right
        yield from each_wrong_type(right)
