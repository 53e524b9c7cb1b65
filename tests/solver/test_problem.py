from collections import namedtuple

from tilesat.solver.problem import domain


def test_equal_tuples_of_two_types_do_not_share_a_domain():
    kinds = [namedtuple("Vector", "length"), namedtuple("Tile", "rows")]
    assert [type(domain((kind(8),)).values[0]) for kind in kinds] == kinds


def test_equal_candidates_share_one_domain():
    assert domain(("a", "b")) is domain(tuple("ab"))
