"""Puts a belief of Triton's to Z3, for a proof or for an example against it."""

from functools import lru_cache

from ....solver.budget import Budget
from ....solver.layouts.gf2 import log2
from ...ir.graph import Op, Value
from ..layouts import shifts
from .alignment import Alignment
from .flow import is_counter
from .sites import Site
from .terms import ONE, ZERO, Element, Terms, joined, number, resized

type Model = dict[str, int]

RLIMIT, MODULE_RLIMIT = 1_000_000, 10_000_000
"""For one question, and for all of a module's: a few seconds."""
UNSETTLED = "relies here on a belief that Z3 could not settle, even for small arguments"
_LEAST_WORK = 50_000
"""What a question counts for at least, since setting it up takes as long."""
_SMALL_BITS = (5, 9, None)
_POINTER_BITS = 64


@lru_cache(1 << 10)
def _solved(question: str) -> tuple[Model | bool, int]:
    """A model, or whether there is proved to be none. And the work that it took."""
    import z3

    solver, budget = z3.SolverFor("QF_UFBV", ctx=z3.Context()), Budget(rlimit=RLIMIT)
    solver.from_string(question)
    answer, work = budget.check(solver), max(RLIMIT - budget.rlimit, _LEAST_WORK)
    if answer != z3.sat:
        return bool(answer == z3.unsat), work
    model = solver.model()
    # It lists functions too, and abbreviations, which it may leave as terms.
    numbers = (name for name in model.decls() if z3.is_bv_value(model[name]))
    return {name.name(): model[name].as_signed_long() for name in numbers}, work


def _address(terms: Terms, site: Site, element: Element) -> str:
    term = terms.of(site.value, element)
    if site.base is None:
        return term
    steps = resized(term, site.value.type.bits, _POINTER_BITS)
    size = number(site.element_bytes, _POINTER_BITS)
    return f"(bvadd {terms.of(site.base)} (bvmul {steps} {size}))"


def _deny(terms: Terms, site: Site, bits: int) -> None:
    """Assumes that some element is not what the first of its run makes Triton take it for."""
    places = range(log2(site.value.type.size) - 1, -1, -1)
    terms.lines += [f"(declare-const i{place} (_ BitVec 1))" for place in places]
    element = tuple(f"i{place}" for place in places)
    first = tuple(ZERO if bits >> place & 1 else f"i{place}" for place in places)
    terms.named("element", joined(element, 32), 32)
    if not site.is_access:
        width = site.value.type.bits
        pair = (
            terms.named(n, terms.of(site.value, e), width)
            for n, e in (("a", first), ("b", element))
        )
        terms.assume(f"(distinct {' '.join(pair)})")
        return
    size, masks = (
        site.element_bytes,
        [terms.of(site.mask, e) if site.mask else ONE for e in (first, element)],
    )
    masks = masks[1:] * 2 if site.singly else masks
    start, own = (_address(terms, site, e) for e in (first, element))
    within = joined(tuple(f"i{place}" for place in places if bits >> place & 1), _POINTER_BITS)
    whole = number(0 if site.singly else (size << bits.bit_count()) - 1, _POINTER_BITS)
    terms.named("masks", f"(bvxor {' '.join(masks)})", 1)
    terms.named("distance", f"(bvsub {own} {start})", _POINTER_BITS)
    terms.named("misalignment", f"(bvand {start} {whole})", _POINTER_BITS)
    apart = f"(distinct distance (bvmul {within} {number(size, _POINTER_BITS)}))"
    misaligned = f"(distinct misalignment {number(0, _POINTER_BITS)})"
    terms.assume(f"(or (= masks {ONE}) (and (= {masks[0]} {ONE}) (or {apart} {misaligned})))")


def _input(value: Value) -> str:
    op = value.owner
    if op.name == "tt.func":
        return f"argument {value.position + 1}"
    if op.name in ("tt.get_program_id", "tt.get_num_programs"):
        return f"{op.name.removeprefix('tt.get_')}({op.integer('axis')})"
    if is_counter(value):
        return "the loop's counter"
    return "a loaded value" if op.name == "tt.load" else f"a value of `{op.name}`"


def _example(site: Site, bits: int, model: Model, inputs: dict[str, Value]) -> str:
    shape = site.value.type.shape
    first, own = (
        [index >> start & size - 1 for start, size in zip(shifts(shape), shape, strict=True)]
        for index in (model["element"] & ~bits, model["element"])
    )
    vector, kind = f"{1 << bits.bit_count()} elements", site.value.type
    if not site.is_access:
        numbers = [abs(model[n]) if kind.bits == 1 else model[n] for n in "ab"]
        truth = "are {} and {}".format(*numbers) if kind.element[0] == "i" else "differ"
        said = f"takes elements {first} and {own} of `{site.op.name}` as equal, but they {truth}"
    elif model["masks"]:
        said = f"tests one mask for {vector}, but it differs between {first} and {own}"
    elif excess := model["misalignment"]:
        said = f"moves {vector} at once, but {first} is {excess} bytes past an aligned address"
    else:
        doing = f"takes {vector} as neighbours" if site.singly else f"moves {vector} at once"
        said = f"{doing}, but {own} is {model['distance']} bytes from {first}"
    given = [f"{_input(value)} is {model[name]}" for name, value in inputs.items()]
    return said + (" when " + " and ".join(given) if given else "")


class Prover:
    def __init__(self, assumptions: list[Op]) -> None:
        self._assumptions = assumptions
        self.answers: dict[str, Model | bool] = {}
        self._work = 0

    def _ask(self, terms: Terms, site: Site, bits: int) -> Model | bool:
        _deny(terms, site, bits)
        terms.reach(site.op, self._assumptions)
        question = "\n".join(terms.lines)
        if question not in self.answers and self._work < MODULE_RLIMIT:
            self.answers[question], work = _solved(question)
            self._work += work
        return self.answers.get(question, False)

    def proves(self, site: Site, bits: int, facts: Alignment) -> bool:
        """For every launch that `facts` allows, if nothing overflows."""
        sizes = _SMALL_BITS[0], None
        return all(self._ask(Terms(facts, small), site, bits) is True for small in sizes)

    def example_against(self, site: Site, bits: int, facts: Alignment) -> str | None:
        """As the rest of a sentence that starts with the compiler's name. Or `UNSETTLED`."""
        for small in _SMALL_BITS:
            if isinstance(model := self._ask(terms := Terms(facts, small), site, bits), dict):
                return _example(site, bits, model, terms.inputs)
            if not model:
                return UNSETTLED if small == _SMALL_BITS[0] else None
        return None
