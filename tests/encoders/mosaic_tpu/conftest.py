import pytest

from testkit.kernels.mosaic_tpu.dumps import CANONICAL, INFERRED, REGISTERS
from testkit.kernels.mosaic_tpu.environment import PYTHON, require_libtpu
from tilesat.clients.mosaic_tpu.libtpu.compiler import Compiler


@pytest.fixture(scope="session")
def libtpu():
    require_libtpu()
    compiler = Compiler(PYTHON, (CANONICAL, INFERRED, REGISTERS))
    yield compiler
    compiler.close()
