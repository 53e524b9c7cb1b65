"""An unsat Problem, told in the kernel author's terms."""

from ..encoders.encoding import Encoding
from ..solver.budget import Budget
from ..solver.conflict import minimal_core
from .schemas import Conflict, ConflictStep


def explain(encoding: Encoding, budget: Budget) -> Conflict:
    core = minimal_core(encoding.problem, budget)
    steps = []
    for _, _, origin in core.constraints:
        op = encoding.graph.ops[origin.op]
        steps.append(
            ConflictStep(rule=origin.rule, message=origin.message, op=op.name, location=op.location)
        )
    subjects = (encoding.subjects.get(v) for c in core.constraints for v in c.scope)
    what = next((f"a {subject.value.type} value" for subject in subjects if subject), "the kernel")
    return Conflict(summary=f"no layout fits {what}", constraints=steps, minimal=core.minimal)
