"""Random index arithmetic as TTIR in generic form, with what each op yields by NumPy."""

import operator
import random
from dataclasses import dataclass, field
from math import prod

import numpy as np

from tilesat.encoders.ir.mlir import Module
from tilesat.encoders.ir.source import Limits

ARGUMENTS = {"%p": "!tt.ptr<i32>", "%n": "i32", "%m": "i32"}
"""The first two are multiples of 16."""
PROGRAM_ID = 3
_CONSTANTS = (2, 3, 4, 8, 12, 16, 64, 256, -2, -4, -16, -24)
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def _quotient(a, b):
    return (a - np.fmod(a, b)) // b


_BINARY = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    **dict.fromkeys(("divsi", "divui"), _quotient),
    **dict.fromkeys(("remsi", "remui"), np.fmod),
    **dict.fromkeys(("minsi", "minui"), np.minimum),
    **dict.fromkeys(("maxsi", "maxui"), np.maximum),
    "shli": np.left_shift,
    **dict.fromkeys(("shrsi", "shrui"), np.right_shift),
}


class OutOfRange(Exception):
    """An overflow or a division by zero, about which nothing is promised."""


@dataclass(eq=False)
class Node:
    name: str
    shape: tuple
    element: str
    compute: object = None
    operands: tuple = ()
    body: list = field(default_factory=list)

    @property
    def type(self):
        sizes = "".join(f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>" if sizes else self.element


def _wrapped(numbers, bits):
    return (numbers + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _arithmetic(name, bits):
    def compute(a, b):
        if name[:3] in ("div", "rem") and not b.all():
            raise OutOfRange
        exact = _BINARY[name](*[x % (1 << bits) if name.endswith("ui") else x for x in (a, b)])
        found = _wrapped(exact, bits)
        if bits == 32 and not name.endswith("ui") and (found != exact).any():
            raise OutOfRange
        return found

    return compute


class Program:
    """`text` has an op for each of `nodes`, which are in the order of the ops' ends."""

    def __init__(self, seed, steps=12):
        self._random = draw = random.Random(seed)
        self.shape = draw.choice([(16,), (64,), (512,), (8, 16), (16, 4), (2, 4, 8)])
        self.nodes, self._lines, self._block = [], [], []
        pointer, *scalars = (Node(name, (), kind) for name, kind in ARGUMENTS.items())
        scalars.append(
            self._op("tt.get_program_id", (), "i32", (), lambda: PROGRAM_ID, "axis = 0 : i32")
        )
        self._scalars, self._base = scalars, self._splat(pointer)
        self._pool = [self._range(axis) for axis in range(len(self.shape))]
        self._grow(steps)
        pointers = self._offset(self._base, self._recent())
        narrow = self._op("tt.bitcast", self.shape, "!tt.ptr<i16>", (pointers,), lambda p: p)
        self._offset(draw.choice([pointers, narrow]), self._any())
        signature = ", ".join(f"{name}: {kind}" for name, kind in ARGUMENTS.items())
        aligned = "{tt.divisibility = 16 : i32}"
        self.text = "\n".join(
            [
                '"builtin.module"() ({',
                f'"tt.func"() <{{arg_attrs = [{aligned}, {aligned}, {{}}], sym_name = "kernel", '
                f"function_type = ({', '.join(ARGUMENTS.values())}) -> ()}}> ({{",
                f"^bb0({signature}):",
                *self._lines,
                '"tt.return"() : () -> ()\n}) : () -> ()\n}) : () -> ()',
            ]
        )

    def parsed(self):
        """Its Graph, and the value of each of `nodes`."""
        graph = Module.parse_foreign(self.text, "<random>").graph(Limits())
        ops = sorted(graph.ops, key=lambda op: (op.end, -op.index))
        return graph, [value for op in ops for value in op.results]

    def run(self, p, n, m):
        """For each node, all the arrays that it has been."""
        now, history = dict(zip(ARGUMENTS, map(np.int64, (p, n, m)), strict=True)), {}

        def execute(block):
            for node in block:
                given = [now[operand.name] for operand in node.operands]
                if node.body:
                    carried, *inner, last = node.body
                    now[carried.name] = given[0]
                    for _ in range(3):
                        execute(inner)
                        now[carried.name] = now[last.name]
                    given = [now[carried.name]]
                found = np.asarray(node.compute(*given), np.int64)
                now[node.name] = np.broadcast_to(found, node.shape)
                history.setdefault(node, []).append(now[node.name])

        execute(self._block)
        return history

    def _op(self, name, shape, element, operands, compute, properties=""):
        node = Node(f"%v{len(self._lines)}", shape, element, compute, operands)
        names, types = (", ".join(getattr(v, f) for v in operands) for f in ("name", "type"))
        properties = properties and f" <{{{properties}}}>"
        self._lines.append(
            f'{node.name} = "{name}"({names}){properties} : ({types}) -> {node.type}'
        )
        self.nodes.append(node)
        self._block.append(node)
        return node

    def _constant(self, number, shape, element="i32"):
        kind = Node("", shape, element).type
        value = f"value = dense<{number}> : {kind}" if shape else f"value = {number} : {kind}"
        return self._op("arith.constant", shape, element, (), lambda: number, value)

    def _splat(self, scalar):
        return self._op("tt.splat", self.shape, scalar.element, (scalar,), lambda x: x)

    def _range(self, axis):
        size, start = self.shape[axis], self._random.choice([0, 0, 0, 2, 8, 128])
        ends = f"start = {start} : i32, end = {start + size} : i32"
        node = self._op("tt.make_range", (size,), "i32", (), lambda: start + np.arange(size), ends)
        if self._random.random() < 0.3:
            name = self._random.choice(["addi", "subi", "remsi"])
            node = self._binary(name, node, self._random.choice([node, self._constant(4, (size,))]))
        for new in (a for a in range(len(self.shape)) if a != axis):
            shape, at = (*node.shape[:new], 1, *node.shape[new:]), f"axis = {new} : i32"
            node = self._op("tt.expand_dims", shape, "i32", (node,), _reshaper(shape), at)
        return self._op("tt.broadcast", self.shape, "i32", (node,), lambda x: x)

    def _recent(self):
        return self._random.choice(self._pool[-2:])

    def _any(self):
        kind = self._random.random()
        if kind < 0.35:
            return self._constant(self._random.choice(_CONSTANTS), self.shape)
        if kind < 0.6:
            return self._splat(self._random.choice(self._scalars))
        return self._random.choice(self._pool)

    def _binary(self, name, a, b):
        compute = _arithmetic(name, int(a.element[1:]))
        return self._op(f"arith.{name}", a.shape, a.element, (a, b), compute)

    def _offset(self, pointers, offsets):
        size = int(pointers.element[9:-1]) // 8
        operands = pointers, offsets
        return self._op(
            "tt.addptr", self.shape, pointers.element, operands, lambda p, i: p + size * i
        )

    def _compared(self):
        number = self._random.randrange(len(_PREDICATES))
        name, operands = _PREDICATES[number], self._random.sample([self._recent(), self._any()], 2)

        def compute(*sides):
            sides = [x % (1 << 32) if name.startswith("u") else x for x in sides]
            return getattr(operator, name[-2:])(*sides)

        return self._op("arith.cmpi", self.shape, "i1", operands, compute, f"predicate = {number}")

    def _grow(self, steps):
        kinds = {
            self._simple: 14,
            self._shift: 2,
            self._select: 3,
            self._narrow: 1,
            self._load: 1,
            self._rearrange: 1,
            self._loop: steps > 4,
        }
        for make in self._random.choices(list(kinds), list(kinds.values()), k=steps):
            self._pool.append(make())

    def _simple(self):
        names = [*list(_BINARY)[:-3], *["addi", "subi"] * 4, *["divsi", "remsi"] * 2]
        name = self._random.choice(names)
        operands = [
            self._random.choice([self._recent(), self._random.choice(self._pool)]),
            self._any(),
        ]
        if name[:3] not in ("div", "rem"):
            self._random.shuffle(operands)
        return self._binary(name, *operands)

    def _shift(self):
        amount = self._constant(self._random.choice([1, 2, 3]), self.shape)
        if self._random.random() < 0.5:
            amount = self._binary("andi", self._splat(self._scalars[1]), amount)
        return self._binary(self._random.choice(list(_BINARY)[-3:]), self._recent(), amount)

    def _select(self):
        operands = self._compared(), self._random.choice(self._pool), self._any()
        return self._op("arith.select", self.shape, "i32", operands, np.where)

    def _narrow(self):
        node = self._op(
            "arith.trunci", self.shape, "i8", (self._recent(),), lambda x: _wrapped(x, 8)
        )
        if self._random.random() < 0.5:
            node = self._binary("addi", node, self._constant(64, self.shape, "i8"))
        if self._random.random() < 0.5:
            return self._op("arith.extsi", self.shape, "i32", (node,), lambda x: x)
        return self._op("arith.extui", self.shape, "i32", (node,), lambda x: x % 256)

    def _load(self):
        operands = self._offset(self._base, self._recent()), self._compared(), self._any()
        sizes = "operandSegmentSizes = array<i32: 1, 1, 1>"

        def compute(addresses, mask, other):
            return np.where(mask, addresses * 7 % 61, other)

        return self._op("tt.load", self.shape, "i32", operands, compute, sizes)

    def _rearrange(self):
        size, rows = prod(self.shape), self._random.choice([2, 4, 8])
        shape = rows, size // rows
        node = self._op("tt.reshape", shape, "i32", (self._recent(),), _reshaper(shape))
        if self._random.random() < 0.5:
            order = "order = array<i32: 1, 0>"
            node = self._op("tt.trans", shape[::-1], "i32", (node,), np.transpose, order)
        return self._op("tt.reshape", self.shape, "i32", (node,), _reshaper(self.shape))

    def _loop(self):
        bounds, first = [self._constant(n, ()).name for n in (0, 3, 1)], self._recent()
        loop = Node(f"%v{len(self._lines)}", self.shape, "i32", lambda x: x, (first,))
        carried, outer, pool = Node(f"{loop.name}c", self.shape, "i32"), self._block, self._pool
        self._lines += [
            f'{loop.name} = "scf.for"({", ".join(bounds)}, {first.name}) ({{',
            f"^bb0({loop.name}i: i32, {carried.name}: {carried.type}):",
        ]
        self._block, self._pool = [], [*pool, carried, carried]
        self._grow(self._random.randint(1, 3))
        last = self._pool[-1]
        self._lines += [
            f'"scf.yield"({last.name}) : ({last.type}) -> ()',
            f"}}) : (i32, i32, i32, {loop.type}) -> {loop.type}",
        ]
        loop.body, self._block, self._pool = [carried, *self._block, last], [*outer, loop], pool
        self.nodes.append(loop)
        return loop


def _reshaper(shape):
    return lambda numbers: numbers.reshape(shape)
