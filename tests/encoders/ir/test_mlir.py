import subprocess
import sys

import pytest

from tilesat.encoders.ir.edits import Erase
from tilesat.encoders.ir.mlir import Module

TEXT = """
%0 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%1 = "arith.addi"(%0, %0) : (i32, i32) -> i32
"""


def test_an_op_is_erased_only_after_its_users():
    with pytest.raises(ValueError, match=r"arith\.constant that is in use"):
        Module.parse(TEXT, "sum").apply([Erase(1)])
    module = Module.parse(TEXT, "sum")
    module.apply([Erase(2), Erase(1)])
    assert "arith" not in module.text()


def test_a_module_is_printed_alike_where_files_must_stay_small():
    program = f"""
import resource
from tilesat.encoders.ir.mlir import Module
resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
print(Module.parse({TEXT!r}, "sum").text(), end="")
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, Module.parse(TEXT, "sum").text())
