"""The evaluator's state: modules, calls, branches and the limits on all three."""

import ast
import contextlib
import dataclasses
import functools
import posixpath
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from upshift.adapt.findings import Cite
from upshift.adapt.python import expressions, library, objects, statements
from upshift.adapt.python.containers import NONE, as_map, blur, map_method, seq_method
from upshift.adapt.python.heap import Heap, Mark, State, joined
from upshift.adapt.python.modules import Modules
from upshift.adapt.python.paths import ROOT
from upshift.adapt.python.values import (
    Args,
    Choice,
    Class,
    Const,
    Ext,
    Func,
    Map,
    Obj,
    Rest,
    Scope,
    Seq,
    Trail,
    Unknown,
    Value,
    Wrapped,
    assuming,
    new_seq,
    serial,
    unknown,
)
from upshift.adapt.repo import Source

MAX_DEPTH = 24
"""Calls and imports inside one another."""
MAX_STEPS = 200_000
"""For one script, or one function that nothing calls."""
MAX_SIDE_STEPS = 20_000
"""For one import, or one call into a file that does not lead to a model call."""
MAX_LATE_STEPS = 3_000
"""For either, once a run is past its allowance."""
_MAX_REENTRY = 4


@functools.lru_cache(1 << 14)
def _trail_at(source: Source, line: int) -> Trail:
    return Trail((source.cite(line),))


class OutOfSteps(Exception):
    pass


@dataclass
class Exits:
    """The paths that have left a function, or one round of a loop."""

    mark: Mark
    taken: list[tuple[Value, State]] = field(default_factory=list)


@dataclass
class Frame:
    scope: Scope
    exits: list[Exits]
    """The function's own, then one for each loop that is running."""
    deadline: int
    func: Func | None = None
    line: int = 1
    calls_before: int = 0
    assumed: tuple[str, ...] = ()
    """The defaults that decided which `return` is reached."""
    outer_names: dict[str, Scope] = field(default_factory=dict)
    """From `global` and `nonlocal`."""
    yields: Seq | None = None


class Machine:
    """One program's run. `watch` sees each call that leaves the repository, and says whether it asks a model."""

    def __init__(self, modules: Modules, leads: Callable[[str], bool], watch: Callable[["Machine", Ext], bool]) -> None:
        self.modules, self.repo, self.heap = modules, modules.repo, Heap()
        self._leads, self._watch = leads, watch
        self.frames: list[Frame] = []
        self.loaded: dict[str, Scope] = {}
        self.as_of: dict[ast.AST, dict[Hashable, Value]] = {}
        """For each function of a notebook, the notebook's names at the end of its cell."""
        self.session = Obj(None, state := Map(), slots=state.slots)
        """Streamlit's, as it is on a first visit. Its keys are also its attributes."""
        self.written = Map()
        """The files that the program writes, by path."""
        self.environ = Map()
        """The environment variables that the program sets."""
        self.defined: dict[ast.AST, Func] = {}
        self.entered: set[ast.AST] = set()
        self.classes: list[Class] = []
        self.instances: list[Obj] = []
        self.off_default = 0
        """Above 0 on a path that is taken only if a default setting is changed."""
        self.steps = self.model_calls = 0
        self.allowance = MAX_STEPS
        self._too_long: set[ast.AST] = set()

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def cite(self) -> Cite:
        return self.frame.scope.source.cite(self.frame.line)

    @property
    def here(self) -> Trail:
        frame = self.frames[-1]
        return _trail_at(frame.scope.source, frame.line)

    @property
    def in_loop(self) -> bool:
        return any(len(frame.exits) > 1 for frame in self.frames)

    def gap(self, label: str) -> Unknown:
        return Unknown(label, trail=self.here)

    def step(self, count: int = 1) -> None:
        self.steps += count + (self.heap.work >> 3)
        self.heap.work &= 7
        if self.steps > self.frames[-1].deadline:
            raise OutOfSteps

    def evaluate(self, node: ast.expr, scope: Scope | None = None) -> Value:
        if scope is None:
            return expressions.evaluate(self, node)
        with self.inside(scope):
            return expressions.evaluate(self, node)

    @contextlib.contextmanager
    def inside(self, scope: Scope, steps: int = MAX_STEPS, func: Func | None = None) -> Iterator[Frame]:
        steps = steps if self.steps < self.allowance else min(steps, MAX_LATE_STEPS)
        deadline = min([self.steps + steps, *(frame.deadline for frame in self.frames[-1:])])
        with self.heap.marked() as mark:
            self.frames.append(Frame(scope, [Exits(mark)], deadline, func, calls_before=self.model_calls))
            try:
                yield self.frames[-1]
            finally:
                self.frames.pop()

    def load(self, path: str, *, main: bool = False) -> Scope:
        """The names of the module in this file, or of the package in this folder."""
        if path in self.loaded:
            return self.loaded[path]
        source = self.repo.source(path) if path in self.repo.names else None
        name = "__main__" if main else path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        scope = self.loaded[path] = Scope(source or Source(posixpath.join(path, "__init__.py"), ""))
        scope.slots |= {"__name__": Const(name), "__file__": Const(f"{ROOT}/{path}")}
        if len(self.frames) >= MAX_DEPTH:
            return self.loaded.pop(path)
        around, self.frames = self.frames, [dataclasses.replace(f, deadline=1 << 62) for f in self.frames]
        off_default, self.off_default = self.off_default, 0
        try:
            with self.heap.lasting():
                self._run_module(scope, MAX_STEPS if self._leads(path) else MAX_SIDE_STEPS)
        finally:
            self.frames, self.off_default = around, off_default
        return scope

    def _run_module(self, scope: Scope, steps: int) -> None:
        """A statement that takes too long is given up, and what it may have changed becomes a hole."""
        give_up = self.steps + (2 * MAX_STEPS if self.steps < self.allowance else MAX_SIDE_STEPS)
        cells = self.modules.cells(scope.source)
        self.steps += len(scope.source.lines) // 4
        scope.slots["__doc__"] = objects.docstring(cells[0], scope)
        for cell in cells:
            known = len(self.defined)
            self._run_cell(scope, cell, steps, give_up)
            if scope.source.cells and len(self.defined) > known:
                names = dict(scope.slots)
                self.as_of.update((node, names) for node in list(self.defined)[known:])

    def _run_cell(self, scope: Scope, cell: list[ast.stmt], steps: int, give_up: int) -> None:
        with self.inside(scope) as frame:
            for node in cell:
                allowed = steps if self.steps < self.allowance else MAX_LATE_STEPS
                frame.deadline = min(self.steps + allowed, give_up)
                frame.calls_before, frame.assumed = self.model_calls, ()
                try:
                    statements.run(self, [node])
                except (OutOfSteps, RecursionError):
                    for name in ast.walk(node):
                        if isinstance(name, ast.Name) and name.id in scope.slots:
                            gap = Unknown("code that takes too long to follow", trail=self.here)
                            blur(self.heap, scope.slots[name.id], gap)
                            if isinstance(name.ctx, ast.Store):
                                scope.slots[name.id] = gap
                    frame.exits[0].taken.clear()

    def fork(self, paths: Sequence[Callable[[], bool]]) -> bool:
        """Follow every path, and join those that go on. Gives whether any does."""
        where, states = self.here, []
        with self.heap.marked() as mark:
            for path in paths:
                goes_on, state = path(), self.heap.undo(mark)
                states += [state] * goes_on
            self.heap.join(states, where)
        return bool(states)

    def any_of(self, ways: Sequence[Callable[[], Value]]) -> Value:
        """`fork`, for expressions."""
        values: list[Value] = []

        def path(way: Callable[[], Value]) -> Callable[[], bool]:
            return lambda: values.append(way()) is None  # type: ignore[func-returns-value]

        self.fork([path(way) for way in ways])
        return joined(values, next(serial), self.here)

    def leave(self, exits: Exits, value: Value = NONE) -> bool:
        exits.taken.append((value, self.heap.state(exits.mark)))
        return False

    def gather(self, exits: Exits, goes_on: bool) -> bool:
        """Join the paths that left with the one that reached the end, if one did. Gives whether there is any."""
        if not exits.taken:
            return goes_on
        if goes_on:
            self.leave(exits)
        self.heap.join([state for _, state in exits.taken], self.here, exits.mark)
        return True

    def call(self, callee: Value, args: Args) -> Value:
        self.step()
        match callee:
            case Func():
                return self._enter(callee, args)
            case Class():
                return objects.construct(self, callee, args)
            case Obj():
                return self.call(objects.attribute(self, callee, "__call__"), args)
            case Choice():
                ways = [one for one in callee.options if not isinstance(one, Const)] or [unknown(callee)]
                return self.any_of([lambda one=one: self.call(one, args) for one in ways])
            case Wrapped(kind="partial", given=Args() as given):
                merged = Args(given.positional + args.positional, given.named | args.named, args.more or given.more)
                return self.call(callee.inner, merged)
            case Wrapped(kind="method", inner=Seq() as items):
                self.step(len(items.items) // 16)
                return seq_method(self.heap, items, callee.name, args, self.gap(f"{callee.name}()"))
            case Wrapped(kind="method", inner=Map() as entries):
                return map_method(self.heap, entries, callee.name, args, self.gap(f"{callee.name}()"))
            case Wrapped(kind="method"):
                return library.method(self, callee.inner, callee.name, args) or self.gap(f"{callee.name}()")
            case Ext() if known := library.call(self, callee, args):
                return known
        path = callee.path if isinstance(callee, Ext) else ("?", *unknown(callee).path)
        owner = (callee if callee.args else callee.owner) if isinstance(callee, Ext) else None
        made = Ext(path, owner, args, trail=self.here)
        self.model_calls += self._watch(self, made)
        return made if isinstance(callee, Ext) else Unknown(unknown(callee).label, path[1:], trail=self.here)

    def _enter(self, func: Func, args: Args) -> Value:
        running = [frame for frame in self.frames if frame.func and frame.func.node is func.node]
        if running and running[0].calls_before < self.model_calls:
            return self.gap(f"{func.name}()")
        if len(running) < _MAX_REENTRY and len(self.frames) < MAX_DEPTH and func.node not in self._too_long:
            self.entered.add(func.node)
            leads = self._may_ask(func, args)
            scope = Scope(func.scope.source, func.scope)
            with self.inside(scope, MAX_STEPS if leads else MAX_SIDE_STEPS, func) as frame:
                try:
                    return self._run_function(func, args, frame)
                except (OutOfSteps, RecursionError):
                    self.heap.undo(frame.exits[0].mark)
            self.step()
            self._too_long.add(func.node)
        gap = self.gap(f"{func.name}(), which is too deep or too long to follow")
        for value in (*args.positional, *args.named.values()):
            blur(self.heap, value, gap)
        return gap

    def _may_ask(self, func: Func, args: Args) -> bool:
        """Whether a function's file leads to a model call, or that of an object that it is handed."""
        held = func.bound.slots.values() if isinstance(func.bound, Obj) else ()
        given = (one.cls for one in (*held, *args.positional, *args.named.values()) if isinstance(one, Obj))
        return any(self._leads(one.scope.source.path) for one in (func, *given) if one)

    def _run_function(self, func: Func, args: Args, frame: Frame) -> Value:
        frame.line = func.node.lineno
        self._bind(func, args, frame.scope)
        if isinstance(func.node, ast.Lambda):
            return self.evaluate(func.node.body)
        frame.yields = new_seq([])
        if (goes_on := statements.run(self, func.node.body)) and not frame.exits[0].taken:
            return frame.yields if frame.yields.items else assuming(NONE, *frame.assumed)
        if not self.gather(frame.exits[0], goes_on):
            return self.gap(f"{func.name}(), which has no default")
        result = joined([value for value, _ in frame.exits[0].taken], next(serial), self.here)
        return frame.yields if frame.yields.items else assuming(result, *frame.assumed)

    def _bind(self, func: Func, args: Args, scope: Scope) -> None:
        positional, named = [func.bound] * bool(func.bound) + args.positional, dict(args.named)
        spread = any(isinstance(value, Rest) for value in positional)
        for parameter in objects.parameters(func):
            value = positional.pop(0) if positional and parameter.positional else None
            if value is None or isinstance(value, Rest):
                value = objects.given(self, named.pop(parameter.name, None), parameter, func, args.more, spread)
            scope.slots[parameter.name] = value
        if rest := func.node.args.vararg:
            scope.slots[rest.arg] = new_seq(filter(None, positional), kind="tuple")
        if keywords := func.node.args.kwarg:
            scope.slots[keywords.arg] = as_map(Args(named=named, more=args.more), self.here)
