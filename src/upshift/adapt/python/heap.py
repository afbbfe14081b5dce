"""Every change to a holder is logged, so that both sides of a branch can be tried and then joined."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from upshift.adapt.python.strings import grown
from upshift.adapt.python.values import (
    ABSENT,
    OPEN,
    Holder,
    Items,
    Map,
    Rest,
    Scope,
    Trail,
    Value,
    assuming,
    bounded,
    either,
    same,
    serial,
)

Slot = tuple[Holder, Hashable]


@dataclass(frozen=True)
class Mark:
    position: int
    serial: int


@dataclass(frozen=True)
class State:
    """Where one path through the code ended: the slots that it changed, and their values."""

    changed: dict[Slot, Value]
    serial: int


class Heap:
    def __init__(self) -> None:
        self._log: list[tuple[Holder, Hashable, Value]] = []
        self._marks: list[Mark] = []
        self.work = 0
        """Slots and items that were copied or compared. They count towards the evaluator's limits."""

    def write(self, holder: Holder, key: Hashable, value: Value) -> None:
        self.work += len(value.values) if isinstance(value, Items) else 1
        if self._marks and (not isinstance(holder, Scope) or holder.born < self._marks[-1].serial):
            self._log.append((holder, key, holder.slots.get(key, ABSENT)))
        _set(holder, key, value)

    @contextlib.contextmanager
    def marked(self) -> Iterator[Mark]:
        self._marks.append(Mark(len(self._log), next(serial)))
        try:
            yield self._marks[-1]
        finally:
            self._marks.pop()
            if not self._marks:
                self._log.clear()

    @contextlib.contextmanager
    def lasting(self) -> Iterator[None]:
        """What is written in here is not undone with the branch around it."""
        kept, self._log, self._marks = (self._log, self._marks), [], []
        try:
            yield
        finally:
            self._log, self._marks = kept

    def state(self, mark: Mark) -> State:
        self.work += len(self._log) - mark.position
        changed = {(holder, key): holder.slots.get(key, ABSENT) for holder, key, _ in self._log[mark.position :]}
        return State(changed, next(serial))

    def undo(self, mark: Mark) -> State:
        """Take back the changes to what existed at `mark`, and give them. What was made since stays as it is."""
        changed = {slot: value for slot, value in self.state(mark).changed.items() if slot[0].born < mark.serial}
        entries = self._log[mark.position :]
        for holder, key, old in reversed(entries):
            if holder.born < mark.serial:
                _set(holder, key, old)
        self._log[mark.position :] = [e for e in entries if e[0].born > mark.serial and not isinstance(e[0], Scope)]
        return State(changed, next(serial))

    def join(self, states: Sequence[State], where: Trail, since: Mark | None = None) -> None:
        """Make each slot one of the values that it has at the ends of these paths.

        The paths start from the heap as it is, or as it was at `since`.
        """
        first = {(holder, key): old for holder, key, old in reversed(self._log[since.position :])} if since else {}
        fork = next(serial)
        for slot in dict.fromkeys([*(slot for state in states for slot in state.changed), *first]):
            holder, key = slot
            before = first.get(slot) or holder.slots.get(key, ABSENT)
            values = [state.changed.get(slot, before) for state in states if holder.born < state.serial]
            self.work += sum(len(value.values) if isinstance(value, Items) else 2 for value in values)
            if isinstance(holder, Scope) or key is OPEN:
                values = [value for value in values if value is not ABSENT] or values
            if values and not all(value is holder.slots.get(key, ABSENT) for value in values):
                self.write(holder, key, joined(values, fork, where))

    def prefer(self, taken: State, other: State, assumed: tuple[str, ...]) -> None:
        """Follow the path that the defaults take, and note them on whatever the other path would change."""
        for slot in taken.changed | other.changed:
            holder, key = slot
            before = holder.slots.get(key, ABSENT)
            value, otherwise = taken.changed.get(slot, before), other.changed.get(slot, before)
            if not same(value, otherwise):
                if isinstance(value, Items) or (value is ABSENT and isinstance(holder, Map)):
                    assuming(holder, *assumed)
                value = assuming(value, *assumed)
            self.write(holder, key, value)


def _set(holder: Holder, key: Hashable, value: Value) -> None:
    if value is ABSENT:
        holder.slots.pop(key, None)
    else:
        holder.slots[key] = value


def joined(values: Sequence[Value], fork: int, where: Trail) -> Value:
    lists = list(dict.fromkeys(value.values for value in values if isinstance(value, Items)))
    if not lists:
        return grown(values, where) or either(values, fork, where)
    head = _shared(lists)
    tail = _shared([items[head:][::-1] for items in lists])
    middles = [items[head : len(items) - tail] for items in lists]
    filled = [middle for middle in middles if middle]
    middle: Sequence[Value]
    if len(filled) <= 1:
        middle = [i if isinstance(i, Rest) else either([ABSENT, i], fork, where) for one in filled for i in one]
    elif len({len(middle) for middle in middles}) == 1:
        middle = [either(column, fork, where) for column in zip(*middles, strict=True)]
    else:
        # Each item keeps its order, and is sure only if every path has it.
        every = dict.fromkeys(item for one in sorted(filled, key=len, reverse=True) for item in one)
        sure = set.intersection(*map(set, middles))
        middle = [i if i in sure or isinstance(i, Rest) else either([ABSENT, i], fork, where) for i in every]
    return bounded([*lists[0][:head], *middle, *lists[0][len(lists[0]) - tail :]])


def _shared(lists: Sequence[Sequence[Value]]) -> int:
    """How many items these lists have in common at the start."""
    columns = list(zip(*lists, strict=False))
    return next((index for index, column in enumerate(columns) if len(set(column)) > 1), len(columns))
