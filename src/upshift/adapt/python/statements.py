"""Statements. Each gives whether the code after it is reached."""

import ast
import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from upshift.adapt.python import objects, operators
from upshift.adapt.python.containers import NONE, elements, key_of, merge_into, one_of, present, remove, seq_method
from upshift.adapt.python.expressions import assign, change, condition, function
from upshift.adapt.python.values import (
    ENUMS,
    Args,
    Class,
    Const,
    Ext,
    Func,
    Map,
    Obj,
    Rest,
    Scope,
    Seq,
    Value,
    assuming,
    is_maybe,
    truth,
)

if TYPE_CHECKING:
    from upshift.adapt.python.machine import Machine

MAX_ROUNDS = 200
"""Of a loop that counts, or is over known items. Any other loop is followed once."""

_LEAVES_ALONE = re.compile(r"print|log|debug|info|warn|error|write|dump|echo|display|json|invoke|run|create|completion")


def run(m: "Machine", body: Sequence[ast.stmt]) -> bool:
    for node in body:
        m.step()
        m.frame.line = node.lineno
        if not _statement(m, node):
            return False
    return True


def _statement(m: "Machine", node: ast.stmt) -> bool:
    frame = m.frame
    match node:
        case ast.Expr():
            done = m.evaluate(node.value)
            _doubt_arguments(m, node.value, done)
            return not (isinstance(done, Ext) and done.args and done.name in ("exit", "quit", "_exit"))
        case ast.Assign():
            value = m.evaluate(node.value)
            for target in node.targets:
                assign(m, target, value)
        case ast.AnnAssign(value=ast.expr() as given):
            assign(m, node.target, m.evaluate(given))
        case ast.AugAssign():
            _augment(m, node)
        case ast.Return():
            return m.leave(frame.exits[0], m.evaluate(node.value) if node.value else NONE)
        case ast.Break() | ast.Continue():
            return m.leave(frame.exits[-1], Const(isinstance(node, ast.Break)))
        case ast.Assert():
            m.evaluate(node.test)
        case ast.Raise():
            return False
        case ast.If():
            return _branch(m, condition(m, node.test), node.body, lambda: run(m, node.orelse), node.orelse)
        case ast.For() | ast.AsyncFor():
            return _for(m, node)
        case ast.While():
            return _while(m, node)
        case ast.Try() | ast.TryStar():
            return _try(m, node)
        case ast.With() | ast.AsyncWith():
            for item in node.items:
                entered = _entered(m, m.evaluate(item.context_expr))
                if item.optional_vars:
                    assign(m, item.optional_vars, entered)
            return run(m, node.body)
        case ast.Match():
            return _match(m, m.evaluate(node.subject), node.cases)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            m.defined[node] = function(m, node)
            m.heap.write(frame.scope, node.name, _decorated(m, node, m.defined[node]))
        case ast.ClassDef():
            m.heap.write(frame.scope, node.name, _decorated(m, node, _class(m, node)))
        case ast.Import():
            for alias in node.names:
                top, module = alias.name.partition(".")[0], objects.imported(m, alias.name)
                m.heap.write(frame.scope, alias.asname or top, module if alias.asname else objects.imported(m, top))
        case ast.ImportFrom():
            _import_from(m, node)
        case ast.Global() | ast.Nonlocal():
            for name in node.names:
                scope = frame.scope.parent or frame.scope
                while scope.parent and (isinstance(node, ast.Global) or name not in scope.slots):
                    scope = scope.parent
                frame.outer_names[name] = scope
        case ast.Delete():
            for target in node.targets:
                if isinstance(target, ast.Subscript):
                    change(m, m.evaluate(target.value), functools.partial(_delete, m, m.evaluate(target.slice)))
    return True


def _delete(m: "Machine", key: Value, holder: Value) -> None:
    if isinstance(holder, Map):
        remove(m.heap, holder, key_of(key), m.here)
    elif isinstance(holder, Seq):
        seq_method(m.heap, holder, "pop", Args([key]), m.gap("what is left of a list"))


def _doubt_arguments(m: "Machine", call: ast.expr, done: Value) -> None:
    """An outside function whose result is thrown away may be there to change the list or the dictionary it gets."""
    if not (isinstance(call, ast.Call) and isinstance(done, Ext) and done.args):
        return
    if done.path in (("builtins", "exec"), ("builtins", "globals", "update")):
        _doubt_names(m, f"{done.name}()")
    elif done.path[0] not in sys.stdlib_module_names and not _LEAVES_ALONE.search(done.name):
        note = f"{done.name}() at {m.cite} leaves it as it is"
        for given in done.args.positional:
            if isinstance(given, Seq):
                assuming(given, note)
            elif isinstance(given, Map):
                for key, held in given.entries.items():
                    m.heap.write(given, key, assuming(held, note))


def _augment(m: "Machine", node: ast.AugAssign) -> None:
    old, value = m.evaluate(node.target), m.evaluate(node.value)
    if isinstance(old, Seq) and old.kind != "tuple" and isinstance(node.op, ast.Add):
        seq_method(m.heap, old, "extend", Args([value]), m.gap("+="))
    elif isinstance(old, Map) and isinstance(node.op, ast.BitOr):
        merge_into(m.heap, old, value)
    else:
        assign(m, node.target, operators.binary(m, node.op, old, value))


def _branch(
    m: "Machine", test: Value, body: list[ast.stmt], otherwise: Callable[[], bool], orelse: Sequence[ast.stmt] = ()
) -> bool:
    """A test that rests on defaults takes their path. The other is tried too, to see what they decide."""
    verdict, assumed, frame = truth(test), test.trail.assumed, m.frame
    paths = [lambda: run(m, body), otherwise]
    if verdict is None or (assumed and _gives_up(body if verdict else orelse)):
        return m.fork(paths)
    taken, other = paths if verdict else paths[::-1]
    if not assumed:
        return taken()
    with m.heap.marked() as mark:
        goes_on, state = taken(), m.heap.undo(mark)
        exits, frame.exits = frame.exits, [dataclasses.replace(one, taken=[]) for one in frame.exits]
        m.off_default += 1
        try:
            other()
        finally:
            m.off_default -= 1
        if frame.exits[0].taken or not goes_on:
            frame.assumed += assumed
        frame.exits = exits
        m.heap.prefer(state, m.heap.undo(mark), assumed)
    return goes_on


def _gives_up(body: Sequence[ast.stmt]) -> bool:
    """Whether a block ends as a guard against a missing setting does."""
    match body[-1:]:
        case [ast.Raise() | ast.Return(value=None | ast.Constant(value=None | int()))]:
            return True
        case [ast.Expr(value=ast.Call(func=ast.Attribute(attr="exit") | ast.Name(id="exit" | "quit")))]:
            return True
    return False


def _match(m: "Machine", subject: Value, cases: Sequence[ast.match_case]) -> bool:
    if not cases:
        return True
    test: Value = m.gap("a pattern")
    match cases[0]:
        case ast.match_case(pattern=ast.MatchValue() as pattern, guard=None):
            test = operators.compare(m, ast.Eq(), subject, m.evaluate(pattern.value))
        case ast.match_case(pattern=ast.MatchAs(pattern=None, name=None), guard=None):
            test = Const(True)
    for part in ast.walk(cases[0].pattern):
        if name := getattr(part, "name", None):
            m.heap.write(m.frame.scope, name, m.gap(name))
    return _branch(m, test, cases[0].body, lambda: _match(m, subject, cases[1:]))


def _round(m: "Machine", body: list[ast.stmt], *, sure: bool) -> tuple[bool, set[object]]:
    """Follow a loop's body once. Gives whether the code goes on, and for each way of going on whether it broke out."""
    frame = m.frame
    with m.heap.marked() as mark:
        frame.exits.append(exits := dataclasses.replace(frame.exits[0], mark=mark, taken=[]))
        goes_on = run(m, body) if sure else m.fork([lambda: run(m, body), lambda: True])
        frame.exits.pop()
        return m.gather(exits, goes_on), {truth(value) or False for value, _ in exits.taken}


def _while(m: "Machine", node: ast.While) -> bool:
    """A loop that counts is followed to its end, unless it asks a model. Any other is followed once."""
    for _ in range(MAX_ROUNDS):
        sure, asked = truth(test := condition(m, node.test)), m.model_calls
        if sure is False:
            entered = ast.While(ast.Name("?", lineno=node.lineno), node.body, [], lineno=node.lineno)
            return _branch(m, test, [entered], lambda: run(m, node.orelse))
        goes_on, ways = _round(m, node.body, sure=bool(sure))
        if not (goes_on and sure and isinstance(node.test, ast.Compare)) or True in ways or m.model_calls > asked:
            return goes_on
    return _round(m, node.body, sure=False)[0]


def _for(m: "Machine", node: ast.For | ast.AsyncFor) -> bool:
    items = list(elements(objects.iterated(m, m.evaluate(node.iter))))
    if len(items) > MAX_ROUNDS:
        items[MAX_ROUNDS:] = [Rest(f"items past the first {MAX_ROUNDS}", trail=m.here)]
    broke: set[object] = set()
    for item in items:
        assign(m, node.target, one_of(item))
        goes_on, ways = _round(m, node.body, sure=not (isinstance(item, Rest) or is_maybe(item) or True in broke))
        if not goes_on or ways == {True}:
            return goes_on
        broke |= ways
    return m.fork([lambda: run(m, node.orelse), lambda: True]) if True in broke else run(m, node.orelse)


def _try(m: "Machine", node: ast.Try | ast.TryStar) -> bool:
    """A handler is followed only after a body that is sure to raise."""
    left = sum(len(exits.taken) for exits in m.frame.exits)
    if run(m, node.body):
        return run(m, node.orelse) and run(m, node.finalbody)
    raised = left == sum(len(exits.taken) for exits in m.frame.exits)
    return raised and bool(node.handlers) and run(m, node.handlers[0].body) and run(m, node.finalbody)


def _entered(m: "Machine", manager: Value) -> Value:
    if isinstance(manager, Seq) and manager.items:  # A generator under `contextmanager`.
        return present(manager.items[0])
    if isinstance(manager, Obj) and (enter := objects.special(m, manager, "__enter__", "__aenter__")):
        return m.call(enter, Args())
    return manager


def _class(m: "Machine", node: ast.ClassDef) -> Class:
    made = Class(node, m.frame.scope, tuple(m.evaluate(base) for base in node.bases), trail=m.here)
    body = Scope(m.frame.scope.source, m.frame.scope)
    with m.inside(body):
        run(m, node.body)
    made.slots |= body.slots
    m.classes.append(made)
    for statement in node.body:
        if func := m.defined.get(statement):
            func.owner, func.scope = made, made.scope
    for name, value in made.slots.items():
        if made.extends(*ENUMS) and not isinstance(value, Func):
            made.slots[name] = Obj(made, slots={"name": Const(name), "value": value}, trail=value.trail)
    return made


def _decorated(m: "Machine", node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, value: Value) -> Value:
    """A decorator from outside the repository is taken to keep what it decorates, and is noted on a function."""
    for expression in reversed(node.decorator_list):
        match expression:
            case ast.Attribute(attr="setter" | "deleter") if isinstance(getter := m.evaluate(expression.value), Func):
                getter.attributes[f"f{expression.attr[:3]}"] = value
                return getter
        decorator = m.evaluate(expression)
        result = m.call(decorator, Args([value]))
        if isinstance(decorator, Ext) and isinstance(value, Func):
            value.marks += (decorator,)
        elif isinstance(result, (Func, Class, Obj)):
            value = result
    return value


def _import_from(m: "Machine", node: ast.ImportFrom) -> None:
    for alias in node.names:
        module = objects.imported(m, node.module or "", node.level, alias.name)
        if alias.name != "*":
            m.heap.write(m.frame.scope, alias.asname or alias.name, objects.attribute(m, module, alias.name))
        elif isinstance(module, Scope):
            for name, value in list(module.slots.items()):
                if not str(name).startswith("_"):
                    m.heap.write(m.frame.scope, name, value)
        elif (node.module or "").partition(".")[0] not in sys.stdlib_module_names:
            _doubt_names(m, "the import of *")


def _doubt_names(m: "Machine", what: str) -> None:
    for name, value in list(m.frame.scope.slots.items()):
        if not str(name).startswith("_"):
            m.heap.write(m.frame.scope, name, assuming(value, f"{what} at {m.cite} does not replace it"))
