"""Stock's answer stays unless another is predicted to be clearly faster.

Most kernels wait on memory, and what layouts save then hides behind that wait. The model's errors
do not hide, so a small predicted gain is as likely to be a loss.
"""

from collections.abc import Hashable

from ...solver import optimize
from ...solver.budget import Budget
from ...solver.problem import Origin, Variable, domain, relation
from ...solver.verify import total_cost, violations
from .attributes import Layout
from .costs import total_work
from .model import Model


def _stays(layout: Layout, leaves: bool, stock: Layout) -> bool:
    return leaves or layout is stock


def _toll(leaves: bool, amount: int) -> int:
    return amount * leaves


def demand_margin(m: Model, group: list[Variable], stock: list[Hashable], rlimit: int) -> bool:
    """If the best answer gains too little, adds a toll on leaving `stock` that outweighs the gain.

    The toll's variable is appended to `stock`. An answer that clears the margin pays nothing.
    Returns whether the search ran into `rlimit`.
    """
    problem, target = m.problem, m.target
    if broken := violations(problem, stock):
        origin = broken[0].origin
        message = f"the module's own layouts are not legal: {origin.message}"
        m.notice("illegal_input", message, m.graph.ops[origin.op])
        return False
    best = optimize.solve(problem, Budget(rlimit=rlimit), incumbent=stock)
    is_hard = best.status != "optimal"
    if best.assignment is None or best.cost is None or list(best.assignment) == stock:
        return is_hard
    before, after = (target.predicted(total_work(problem, a)) for a in (stock, best.assignment))
    if after <= before * (1 - target.margin):
        return is_hard
    toll = total_cost(problem, stock) - (best.lower_bound or 0) + 1
    leaves = problem.variable(domain((False, True)))
    stock.append(False)
    message = (
        f"other layouts are predicted to save {1 - after / (before or 1):.1%} of the time, "
        f"and Triton's own stay unless that is {target.margin:.0%}"
    )
    origin = Origin("stock.margin", message, 0)
    for variable in dict.fromkeys(group):
        if len(problem.domains[variable]) > 1:
            problem.require((variable, leaves), relation(_stays, stock[variable]), origin)
    problem.charge((leaves,), relation(_toll, toll), 1, origin)
    return is_hard
