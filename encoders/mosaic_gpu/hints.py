"""What an author must write for JAX's own inference to arrive at an answer.

Stock passes a layout along to all that must equal it, and from a matrix to its rows and columns.
Where nothing says otherwise it takes strided vectors of 8 bytes. It converts only at a cast, and
never clears the `optimized` of a load or a store.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from ...solver.problem import Assignment, Variable
from ...solver.search.presolve import Classes
from ..encoding import Hint
from ..ir.graph import Op, Value
from . import targets
from .annotate import relayouts
from .attributes import CASTS
from .layouts import SPLAT, THREADS, Strided
from .model import Model
from .refs import PLAIN, Kind, kind_of
from .rewrites.regions import LOAD
from .rules.memory import may_be_optimized
from .rules.views import buffer_name
from .spelling import as_python

_TENSOR_CORES = ("mosaic_gpu.wgmma", "mosaic_gpu.tcgen05_mma")


class _Spread:
    """Which variables stock can work out, from those that it is told."""

    def __init__(self, m: Model, answer: Assignment) -> None:
        classes = Classes(range(len(answer)))
        types = {variable: value.type for value, variable in m.values.items()}
        types |= {variable: op.operands[n].type for (op, n), variable in m.uses.items()}
        kinds = {variable: kind_of(type) for variable, type in types.items()}
        pairs = [c.scope for c in m.problem.constraints if len(c.scope) == 2]
        pairs = [(a, b) for a, b in pairs if kinds.get(a) is kinds.get(b)]
        for a, b in pairs:
            if answer[a] == answer[b] or kinds.get(a) is Kind.SMEM:
                classes.join(a, b)
        self.root = classes.roots()
        ranks = {variable: len(type.shape) for variable, type in types.items()}
        self._follows = defaultdict[Variable, set[Variable]](set)
        for a, b in (pair for both in pairs for pair in product(both, both)):
            if ranks.get(a, 0) > ranks.get(b, 0):
                self._follows[self.root[a]].add(self.root[b])
        self._known: set[Variable] = set()

    def tell(self, variable: Variable) -> bool:
        """Whether that was news."""
        if (root := self.root[variable]) in self._known:
            return False
        self._known.add(root)
        for other in self._follows[root]:
            self.tell(other)
        return True


def _is_default(value: Value, answer: object) -> bool:
    vector = targets.stock_vector(value.type.bits)
    return answer == Strided(min(vector, max(value.type.size // THREADS, 1)))


def _cast(op: Op, value: Value, layout: object, what: str) -> Hint:
    code = as_python(layout, value.type.shape)
    message = f"wrap {what} ({value.type}) in plgpu.layout_cast(..., {code})"
    return Hint(op, "layout_cast", code, message)


def hints(m: Model, answer: Assignment) -> Iterator[Hint]:
    spread = _Spread(m, answer)
    for variable in (*m.anchors, *m.hinted):
        spread.tell(variable)
    for op, (layout, _, site) in m.transfers.items():
        is_at_stake = op.flag("optimized") and not site.shared
        if not is_at_stake or may_be_optimized(answer[layout], site.ref, m.mode.release):
            continue
        if op.name == LOAD:
            spread.tell(layout)
            code = as_python(answer[layout], op.result.type.shape)
            message = f"read it with plgpu.load(..., layout={code}, optimized=False)"
            yield Hint(op, "load", code, message)
        else:
            code = "optimized=False"
            yield Hint(op, "store", code, f"write it with plgpu.store(..., {code})")
    for value, _, target, uses in relayouts(m, answer):
        for op, position in uses:
            if op.name not in CASTS:
                spread.tell(m.uses[op, position])
                yield _cast(op, value, target, f"operand {position + 1}")
    # The largest first, since their rows follow from them. A load is the easiest place to find.
    vectors = [v for v in m.values if kind_of(v.type) is Kind.VECTOR and not v.is_argument]
    for value in sorted(vectors, key=lambda v: (-len(v.type.shape), v.owner.name != LOAD, v.id)):
        layout = answer[variable := m.values[value]]
        if layout is not SPLAT and spread.tell(variable) and not _is_default(value, layout):
            yield _cast(value.owner, value, layout, "the value")
    for value, variable in m.values.items():
        if any(user.name in _TENSOR_CORES for user, _ in value.uses):
            spread.tell(variable)
    for buffer in m.buffers:
        transforms = answer[variable := m.values[buffer]]
        if kind_of(buffer.type) is Kind.SMEM and transforms != PLAIN and spread.tell(variable):
            code = as_python(transforms, ())
            message = f"give {buffer_name(buffer, m)} transforms={code}"
            yield Hint(buffer.owner, "transforms", code, message)
