"""The edits that right a kernel which Triton would get wrong, whatever its layouts."""

from collections.abc import Callable, Iterator

from ..ir.edits import Edit, Erase, Insert, SetAttributes, SetOperand
from ..ir.graph import Op
from .attributes import Layout, is_buffer, is_tensor, with_layout
from .indices.sites import Site
from .indices.values import HINTS
from .model import Model

_COPIES = ("ttg.async_copy_global_to_local", "amdg.buffer_load_to_local")
_FENCES_SINCE = 90


def new_attributes(m: Model) -> Iterator[Edit]:
    """They come before ops are cloned. An access may also note the vector that it had."""
    for value, axes in m.audit.stated.items():
        facts: dict[str, str | None] = {
            f"tt.{name}": f"dense<{[getattr(a, name) for a in axes]}> : tensor<{len(axes)}xi32>"
            for name in HINTS
        }
        yield SetAttributes(value.owner.index, facts)
    for function in m.inlined:
        yield SetAttributes(function.index, {"noinline": "false"})
    for site in m.audit.narrowed:
        if "contiguity" in site.op.attributes:
            yield SetAttributes(site.op.index, {"contiguity": "1 : i32"})


class Rewriter:
    """Of accesses, once their operands are settled. `fed` gives an operand's id by then."""

    def __init__(
        self,
        m: Model,
        layout: Callable[[Op], Layout],
        fed: Callable[[Op, int], int],
        ids: Iterator[int],
    ) -> None:
        self._m, self._layout, self._fed, self._ids = m, layout, fed, ids
        self._edits: list[Edit] = []

    def edits(self) -> list[Edit]:
        for load in self._m.computed_others:
            self._compute_other(load)
        for site in self._m.audit.narrowed:
            if site.op.name in _COPIES:
                self._copy_through_registers(site)
        return self._edits

    def _put(self, op: Op, name: str, operands: list[int], kind: str = "", **named: str) -> int:
        results = {(new := next(self._ids)): kind}
        self._edits.append(
            Insert(op.index, op.index, name, operands, results if kind else {}, named)
        )
        return new

    def _zeros(self, op: Op, kind: str, is_float: bool = False) -> int:
        return self._put(
            op, "arith.constant", [], kind, value=f"dense<0{'.0' * is_float}> : {kind}"
        )

    def _compute_other(self, load: Op) -> None:
        """As a selection that no pass folds, and that is the constant where the mask is off."""
        kind = with_layout(load.result.type, self._layout(load))
        choices = [self._fed(load, 1), self._zeros(load, kind), self._fed(load, 2)]
        self._edits.append(
            SetOperand(load.index, 2, self._put(load, "arith.select", choices, kind))
        )

    def _copy_through_registers(self, site: Site) -> None:
        """An asynchronous copy needs its vectors. What waits for it then finds it done."""
        op, layout = site.op, self._layout(site.op)
        fed = {value: self._fed(op, position) for position, value in enumerate(op.operands)}
        buffer, pointers = next(filter(is_buffer, op.operands)), fed[site.value]

        def tensor_of(element: str) -> str:
            own = site.value.type
            return with_layout(own, layout).replace(f"x{own.element},", f"x{element},", 1)

        if site.base:
            kind = tensor_of(site.base.type.element)
            spread = self._put(op, "tt.splat", [fed[site.base]], kind)
            pointers = self._put(op, "tt.addptr", [spread, pointers], kind)
        operands, kind = [pointers], tensor_of(element := buffer.type.element)
        if site.mask:
            others = [fed[v] for v in op.operands if is_tensor(v) and v not in site.values]
            other = others[0] if others else self._zeros(op, kind, element[0] != "i")
            operands += [fed[site.mask], other]
        sizes = f"array<i32: 1, {len(operands) // 2}, {len(operands) // 2}>"
        loaded = self._put(op, "tt.load", operands, kind, operandSegmentSizes=sizes)
        self._put(op, "ttg.local_store", [loaded, fed[buffer]])
        if self._m.target.capability >= _FENCES_SINCE:
            self._put(op, "ttng.fence_async_shared", [], bCluster="false")
        token = self._put(op, "ub.poison", [], op.result.type.text)
        self._edits += [SetOperand(user.index, at, token) for user, at in op.result.uses]
        self._edits.append(Erase(op.index))
