"""Expressions, and the targets that they are assigned to."""

import ast
import builtins
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from upshift.adapt.python import objects, operators, strings
from upshift.adapt.python.containers import (
    NONE,
    elements,
    key_of,
    like,
    merge_into,
    one_of,
    put,
    seq_method,
)
from upshift.adapt.python.values import (
    ABSENT,
    ITEMS,
    OPEN,
    Args,
    Const,
    Ext,
    Func,
    Map,
    Obj,
    Rest,
    Scope,
    Seq,
    Unknown,
    Value,
    assuming,
    bounded,
    either,
    new_seq,
    options,
    rest,
    settled,
    truth,
    unknown,
)

if TYPE_CHECKING:
    from upshift.adapt.python.machine import Machine


def evaluate(m: "Machine", node: ast.expr) -> Value:
    m.step()
    m.frame.line = node.lineno
    match node:
        case ast.Name():
            return look_up_name(m, node.id)
        case ast.Constant():
            return Const(node.value, trail=m.here)
        case ast.Attribute():
            return objects.attribute(m, evaluate(m, node.value), node.attr)
        case ast.Call():
            callee, args = evaluate(m, node.func), _arguments(m, node)
            m.frame.line = node.lineno
            return m.call(callee, args)
        case ast.JoinedStr():
            here = m.here
            return strings.concat([_field(m, part) for part in node.values], here)
        case ast.List() | ast.Tuple() | ast.Set():
            here = m.here
            return new_seq(_spread(m, node.elts), here, type(node).__name__.lower())
        case ast.Dict():
            return _dictionary(m, node)
        case ast.Subscript(slice=ast.Slice() as part):
            bounds = [evaluate(m, bound) if bound else NONE for bound in (part.lower, part.upper, part.step)]
            return operators.sliced(m, evaluate(m, node.value), bounds)
        case ast.Subscript():
            return operators.item(m, evaluate(m, node.value), evaluate(m, node.slice))
        case ast.BinOp():
            return operators.binary(m, node.op, evaluate(m, node.left), evaluate(m, node.right))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return Const(-number, trail=m.here)
        case ast.UnaryOp(op=ast.Not()) | ast.Compare():
            return condition(m, node)
        case ast.BoolOp():
            return _first_that_decides(m, node.values, isinstance(node.op, ast.Or))
        case ast.IfExp():
            if (verdict := truth(test := condition(m, node.test))) is None:
                return m.any_of([lambda: evaluate(m, node.body), lambda: evaluate(m, node.orelse)])
            return assuming(evaluate(m, node.body if verdict else node.orelse), *test.trail.assumed)
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
            return _comprehension(m, node)
        case ast.Await():
            return evaluate(m, node.value)
        case ast.NamedExpr():
            assign(m, node.target, value := evaluate(m, node.value))
            return value
        case ast.Lambda():
            return function(m, node)
        case ast.Yield() | ast.YieldFrom() if yields := m.frame.yields:
            given = Args([evaluate(m, node.value) if node.value else NONE])
            seq_method(m.heap, yields, "append" if isinstance(node, ast.Yield) else "extend", given, m.gap("yield"))
    return m.gap("a value that the code works out")


def function(m: "Machine", node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Func:
    names = (one for one in (*node.args.defaults, *node.args.kw_defaults) if isinstance(one, ast.Name))
    return Func(node, m.frame.scope, defaults={one: look_up_name(m, one.id) for one in names}, trail=m.here)


def look_up_name(m: "Machine", name: str) -> Value:
    scope = m.frame.scope
    while name not in scope.slots and scope.parent:
        scope = scope.parent
    if (found := scope.slots.get(name)) is None:
        return Ext(("builtins", name)) if hasattr(builtins, name) else Unknown(name, (name,), trail=m.here)
    if scope.parent is None and name in scope.source.rebound:
        return assuming(found, f"no function has changed the global {name}")
    return found


def condition(m: "Machine", node: ast.expr) -> Value:
    """A value of which only the truth and the assumptions count."""
    match node:
        case ast.UnaryOp(op=ast.Not()):
            verdict = truth(inner := condition(m, node.operand))
            return operators.answer(m, None if verdict is None else not verdict, inner)
        case ast.Compare(ops=[operator], comparators=[right]):
            return operators.compare(m, operator, evaluate(m, node.left), evaluate(m, right))
        case ast.Compare():
            return m.gap("a comparison")
        case ast.BoolOp():
            decisive, seen = isinstance(node.op, ast.Or), []
            for operand in node.values:
                seen.append(condition(m, operand))
                if truth(seen[-1]) is decisive:
                    return seen[-1]
            return operators.answer(m, None if None in map(truth, seen) else not decisive, *seen)
    return settled(evaluate(m, node))


def _first_that_decides(m: "Machine", operands: Sequence[ast.expr], decisive: bool) -> Value:
    first = evaluate(m, operands[0])
    if len(operands) == 1 or (verdict := truth(test := settled(first))) is decisive:
        return first
    others = _first_that_decides(m, operands[1:], decisive)
    if verdict is not None:
        return assuming(others, *test.trail.assumed)
    return either([*(one for one in options(first) if truth(one) is not (not decisive)), others], trail=m.here)


def _field(m: "Machine", node: ast.expr) -> Value:
    if not isinstance(node, ast.FormattedValue):
        return Const(getattr(node, "value", ""))
    spec = evaluate(m, node.format_spec) if node.format_spec else Const("")
    value, label = objects.as_text(m, evaluate(m, node.value)), ast.unparse(node.value)
    if not isinstance(spec, Const):
        return m.gap(label)
    return strings.formatted(value, chr(node.conversion) if node.conversion > 0 else None, spec.value, label)


def _spread(m: "Machine", nodes: Sequence[ast.expr]) -> list[Value]:
    return [
        value
        for node in nodes
        for value in (elements(evaluate(m, node.value)) if isinstance(node, ast.Starred) else [evaluate(m, node)])
    ]


def _arguments(m: "Machine", node: ast.Call) -> Args:
    positional, named = _spread(m, node.args), Map()
    for keyword in node.keywords:
        if keyword.arg:
            named.slots[keyword.arg] = evaluate(m, keyword.value)
        else:
            spread = Map()
            merge_into(m.heap, spread, evaluate(m, keyword.value))
            named.slots = spread.slots | named.slots if OPEN in spread.slots else named.slots | spread.slots
    return Args(positional, {str(key): value for key, value in named.entries.items()}, named.slots.get(OPEN))


def _dictionary(m: "Machine", node: ast.Dict) -> Map:
    made = Map(trail=m.here)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            merge_into(m.heap, made, evaluate(m, value))
        else:
            name = key_of(evaluate(m, key))
            held = evaluate(m, value)
            made.slots[name] = unknown(held) if name is OPEN else held
    return made


def _comprehension(m: "Machine", node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> Value:
    here, around, assumed = m.here, m.frame.scope, list[str]()
    shown = ast.Tuple([node.key, node.value], lineno=node.lineno) if isinstance(node, ast.DictComp) else node.elt

    def produce(loops: Sequence[ast.comprehension]) -> Iterator[Value]:
        if not loops:
            yield evaluate(m, shown)
            return
        source = objects.iterated(m, evaluate(m, loops[0].iter))
        assumed.extend(source.trail.assumed)
        for item in elements(source):
            assign(m, loops[0].target, one_of(item))
            tests = [condition(m, test) for test in loops[0].ifs]
            assumed.extend(note for test in tests for note in test.trail.assumed)
            if False in (verdicts := list(map(truth, tests))):
                continue
            for value in produce(loops[1:]):
                if isinstance(item, Rest) or isinstance(value, Rest):
                    yield item if isinstance(item, Rest) else value
                else:
                    yield either([ABSENT, value], trail=here) if None in verdicts else like(item, value)

    m.frame.scope = Scope(around.source, around)
    try:
        items = new_seq(produce(node.generators), here, "set" if isinstance(node, ast.SetComp) else "list")
    finally:
        m.frame.scope = around
    return assuming(operators.pairs(m, items) if isinstance(node, ast.DictComp) else items, *assumed)


def assign(m: "Machine", target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name():
            m.heap.write(m.frame.outer_names.get(target.id, m.frame.scope), target.id, value)
            if isinstance(value, Ext) and value.args:
                value.slots.setdefault(objects.VARIABLE, Const(target.id))
        case ast.Attribute():
            change(m, evaluate(m, target.value), lambda holder: objects.set_attribute(m, holder, target.attr, value))
        case ast.Subscript():
            holders, key = evaluate(m, target.value), evaluate(m, target.slice)
            change(m, holders, lambda holder: _store(m, holder, key, value))
        case ast.Tuple() | ast.List():
            shapes = [elements(one) for one in options(value)]
            for index, part in enumerate(target.elts):
                fits = all(len(shape) == len(target.elts) and new_seq(shape).exact for shape in shapes)
                assign(m, part, either([shape[index] for shape in shapes], trail=m.here) if fits else _part(m, value))
        case ast.Starred():
            assign(m, target.value, new_seq([rest(value)]))


def _part(m: "Machine", whole: Value) -> Unknown:
    gap = unknown(whole)
    return Unknown(gap.label, gap.path, trail=gap.trail.plus(m.here))


def change(m: "Machine", holders: Value, edit: Callable[[Value], Value | None]) -> None:
    """Where a name is one of several holders, each is changed on a path of its own."""
    live = [one for one in options(holders) if not isinstance(one, Const)]
    if len(live) == 1:
        edit(live[0])
    elif live:
        m.any_of([lambda one=one: edit(one) or NONE for one in live])


def _store(m: "Machine", holder: Value, key: Value, value: Value) -> None:
    holder = (holder.mapping or holder) if isinstance(holder, Obj) else holder
    if isinstance(holder, Map):
        put(m.heap, holder, key_of(key), value)
    elif isinstance(holder, Ext) and holder.path == ("os", "environ") and isinstance(key, Const):
        m.heap.write(m.environ, key.value, value)
    elif isinstance(holder, Seq):
        items, old = list(holder.items), operators.item(m, holder, key)
        if isinstance(key, Const) and not isinstance(old, Unknown):
            items[key.value] = value
        else:
            items = [rest(m.gap("a list that the code rearranges"))]
        m.heap.write(holder, ITEMS, bounded(items))
