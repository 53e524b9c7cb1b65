from tilesat.encoders.ir.mlir import Module
from tilesat.encoders.ir.source import Limits

NESTED = """
func.func @nested(%test: i1, %n: index) {
  scf.for %i = %n to %n step %n {
    scf.if %test {
      %sum = arith.addi %i, %n : index
    }
  }
  scf.if %test {
  } else {
    %product = arith.muli %n, %n : index
  }
  return
}
module {
  module {}
}
func.func private @declared()
"""


def test_an_op_ends_at_the_last_op_inside_it():
    ops = Module.parse(NESTED, "nested").graph(Limits()).ops
    for op in ops:
        assert op.end == max(inner.index for inner in (op, *op.descendants()))
    assert [op.end for op in ops if op.name.startswith("scf.") and op.regions] == [6, 5, 10]
