"""Index arithmetic as bit-vector terms in SMT-LIB, for one element at a time.

Every size is a power of two, so an element's index is a row of bits, and an op that changes a
tensor's shape only drops or reorders them.
"""

from collections.abc import Hashable
from itertools import pairwise
from math import inf

from ....solver.layouts.gf2 import log2
from ...ir.graph import Op, Value
from .alignment import Alignment
from .flow import is_counter
from .runs import ANY
from .values import FORWARDING, PREDICATES, SHAPING, is_integral, is_pointer, unit

type Element = tuple[str, ...]
"""The bits of an index, highest first."""

ZERO, ONE = "#b0", "#b1"
_DEEPEST, _MOST_TERMS = 100, 2000
"""Past these, a value is only what its facts say."""
_WIDE = 32
_OPERATORS = {
    "addi": "bvadd",
    "subi": "bvsub",
    "muli": "bvmul",
    "divsi": "bvsdiv",
    "divui": "bvudiv",
    "remsi": "bvsrem",
    "remui": "bvurem",
    "andi": "bvand",
    "ori": "bvor",
    "xori": "bvxor",
    "shli": "bvshl",
    "shrsi": "bvashr",
    "shrui": "bvlshr",
}
_OVERFLOWS = {"addi": "bvsaddo", "subi": "bvssubo", "muli": "bvsmulo"}
_EXTREMES = {"minsi": "bvslt", "minui": "bvult", "maxsi": "bvsgt", "maxui": "bvugt"}
_RESIZING = ("extsi", "extui", "trunci", "index_cast", "bitcast", "ptr_to_int", "int_to_ptr")


def number(value: int, bits: int) -> str:
    return f"(_ bv{value % (1 << bits)} {bits})"


def resized(term: str, before: int, after: int, signed: bool = True) -> str:
    if after < before:
        return f"((_ extract {after - 1} 0) {term})"
    kind = "sign_extend" if signed else "zero_extend"
    return term if after == before else f"((_ {kind} {after - before}) {term})"


def joined(bits: Element, width: int) -> str:
    """As an unsigned number."""
    whole = f"(concat {ZERO} {' '.join(bits)})" if bits else ZERO
    return resized(whole, len(bits) + 1, width, signed=False)


def by_axis(element: Element, shape: tuple[int, ...]) -> list[Element]:
    bits = iter(element)
    return [tuple(next(bits) for _ in range(log2(size))) for size in shape]


def _source(op: Op, element: Element) -> Element:
    """The element of a shaping op's operand that becomes this one."""
    before = op.operands[0].type.shape
    if op.name not in ("tt.splat", "tt.broadcast", "tt.trans"):
        return element
    axes = by_axis(element, op.result.type.shape)
    if op.name == "tt.trans":
        order = op.integers("order")
        axes = [axes[order.index(axis)] for axis in range(len(order))]
    return tuple(b for axis, size in zip(axes, before, strict=False) if size > 1 for b in axis)


class Terms:
    """It assumes what `facts` does. With `small`, what nothing computes has only so many bits,
    which makes an example quick to find and to read."""

    def __init__(self, facts: Alignment, small: int | None = None) -> None:
        self._facts, self._small = facts, small
        self.lines: list[str] = []
        self.inputs: dict[str, Value] = {}
        """The scalars that nothing computes, by the names that a model gives their values."""
        self._names: dict[Hashable, str] = {}
        self._depth = 0

    def assume(self, condition: str) -> None:
        self.lines.append(f"(assert {condition})")

    def named(self, name: str, term: str, bits: int) -> str:
        self.lines.append(f"(declare-const {name} (_ BitVec {bits}))")
        self.assume(f"(= {name} {term})")
        return name

    def reach(self, op: Op, assumptions: list[Op]) -> None:
        """Assumes what must hold for `op` to run."""
        around = [op, *op.ancestors()]
        for inner, outer in pairwise(around):
            if outer.name == "scf.if":
                taken = ONE if inner in outer.regions[0][0].ops else ZERO
                self.assume(f"(= {self.of(outer.operands[0])} {taken})")
            elif outer.name == "scf.for":
                self.of(outer.regions[0][0].arguments[0])
        entry = [body.regions[0][0].ops for body in around if body.name == "tt.func"]
        for assumption in assumptions:
            if any(assumption in ops for ops in entry):
                self.assume(f"(= {self.of(assumption.operands[0])} {ONE})")

    def of(self, value: Value, element: Element = ()) -> str:
        if (name := self._names.get((value, element))) is None:
            self._depth += 1
            within = self._depth < _DEEPEST and len(self._names) < _MOST_TERMS
            term = within and self._computed(value, element)
            term = term or self._opaque(value, element)
            self._depth -= 1
            name = self._names[value, element] = term if " " not in term else f"t{len(self._names)}"
            if name != term:
                self.lines.append(f"(define-fun {name} () (_ BitVec {value.type.bits}) {term})")
        return name

    def _free(self, key: Hashable, bits: int, argument: str = "", argument_bits: int = 0) -> str:
        """Any value, or any function of `argument`."""
        own = min(bits, self._small or bits)
        if (name := self._names.get(key)) is None:
            name = self._names[key] = f"u{len(self._names)}"
            domain = f"(_ BitVec {argument_bits})" if argument else ""
            self.lines.append(f"(declare-fun {name} ({domain}) (_ BitVec {own}))")
        return resized(f"({name} {argument})" if argument else name, own, bits)

    def _opaque(self, value: Value, element: Element) -> str:
        """Any value that has the runs, the divisibility and the sign that are known of it."""
        bits, step, axes = value.type.bits, unit(value), self._facts.of(value).axes
        kept, steps, divisor = list[str](), list[str](), 1
        for axis, own in zip(axes, by_axis(element, value.type.shape) or [()], strict=True):
            run = axis.contiguity
            first = max(len(own) - log2(max(run, axis.constancy)), 0)
            kept += own[:first]
            steps += [f"(bvmul {joined(own[first:], bits)} {number(step, bits)})"] * (run > 1)
            divisor = max(divisor, axis.divisibility)
        start = self._free(value, bits, joined(tuple(kept), 32) if kept else "", 32)
        scale = number(1 if divisor == ANY and bits < _WIDE else divisor, bits)
        term = f"(bvadd (bvmul {start} {scale}) {' '.join(steps) or number(0, bits)})"
        if not is_integral(value) or is_pointer(value):
            return term
        if (least := self._facts.signs.of(value)) > -inf and bits > 1:
            self.assume(f"(bvsge {term} {number(int(min(least, 1)), bits)})")
        if value.type.shape:
            return term
        self.inputs[name := f"input{len(self.inputs)}"] = value
        self._bound(value, self.named(name, term, bits))
        return name

    def _bound(self, value: Value, name: str) -> None:
        op = value.owner
        if is_counter(value):
            start, end = map(self.of, op.operands[:2])
            self.assume(f"(and (bvsle {start} {name}) (bvslt {name} {end}))")
        elif op.name in ("tt.get_program_id", "tt.get_num_programs"):
            blocks = self._free(op.attributes["axis"], _WIDE)
            self.assume(f"({'bvslt' if op.name.endswith('id') else '='} {name} {blocks})")

    def _computed(self, value: Value, element: Element) -> str | None:
        op, bits = value.owner, value.type.bits
        inputs, merged, _, constant = self._facts.origins[value]
        if constant is not None:
            return number(constant, bits)
        if merged:
            return self._merged(value, inputs, element)
        if value.is_argument or (self._facts.hints(value) and (value.type.shape or not inputs)):
            return None
        if op.name == "tt.make_range":
            return f"(bvadd {number(op.integer('start'), bits)} {joined(element, bits)})"
        if not inputs or op.regions or op.flag("allow_reorder"):
            return None
        if op.name in SHAPING or op.name in FORWARDING:
            return self.of(inputs[0], _source(op, element))
        if any(v.type.shape not in ((), value.type.shape) for v in inputs):
            return None
        term = self._arithmetic(
            value, [self.of(v, element if v.type.shape else ()) for v in inputs]
        )
        if term and "divisibility" in self._facts.hints(value):
            divisor = self._facts.of(value).axes[0].divisibility
            self.assume(f"(= (bvand {term} {number(divisor - 1, bits)}) {number(0, bits)})")
        return term

    def _merged(self, value: Value, inputs: tuple[Value, ...], element: Element) -> str | None:
        op = value.owner
        if op.name == "scf.if" and len(inputs) == 2:
            choices = " ".join(self.of(source, element) for source in inputs)
            return f"(ite (= {self.of(op.operands[0])} {ONE}) {choices})"
        return self.of(inputs[0], element) if len(inputs) == 1 else None

    def _arithmetic(self, value: Value, operands: list[str]) -> str | None:
        op, bits = value.owner, value.type.bits
        name, a, b = op.name.partition(".")[2], operands[0], operands[-1]
        if name in _OPERATORS:
            if name in _OVERFLOWS and bits >= _WIDE:
                self.assume(f"(not ({_OVERFLOWS[name]} {a} {b}))")
            if name[:3] in ("div", "rem"):
                positive = self._facts.signs.takes_as_positive(op.operands[1])
                self.assume(f"({'bvsgt' if positive else 'distinct'} {b} {number(0, bits)})")
            return f"({_OPERATORS[name]} {a} {b})"
        if name in _EXTREMES:
            return f"(ite ({_EXTREMES[name]} {a} {b}) {a} {b})"
        if name in _RESIZING:
            return resized(a, op.operands[0].type.bits, bits, signed=name != "extui")
        match name:
            case "absi":
                return f"(ite (bvslt {a} {number(0, bits)}) (bvneg {a}) {a})"
            case "cmpi":
                predicate = PREDICATES[op.integer("predicate")]
                test = {"eq": "=", "ne": "distinct"}.get(predicate, f"bv{predicate}")
                return f"(ite ({test} {a} {b}) {ONE} {ZERO})"
            case "select":
                return f"(ite (= {a} {ONE}) {operands[1]} {b})"
            case "addptr":
                steps = resized(b, op.operands[1].type.bits, bits)
                return f"(bvadd {a} (bvmul {steps} {number(unit(value), bits)}))"
            case "load" if value.type.shape:
                read = self._free(op, bits, a, op.operands[0].type.bits)
                return f"(ite (= {operands[1]} {ONE}) {read} {b})" if len(operands) > 2 else read
        return None
