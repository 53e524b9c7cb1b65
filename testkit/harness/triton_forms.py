"""Stock's form of a kernel and tilesat's alternatives: as PTX, emulated, or ready to launch."""

import re
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import make_backend
from triton.compiler.compiler import Language

from testkit.kernels.triton.case import TARGETS
from testkit.kernels.triton.emulator import emulate
from testkit.kernels.triton.generated import as_case
from testkit.kernels.triton.lowering import context, lowered
from testkit.oracles.ptx import launch
from tilesat.clients import Client
from tilesat.clients.triton.stages import shown
from tilesat.encoders.triton import bridge

_DELAY = """
{{ .reg .u32 warp, block;
mov.u32 warp, %tid.x; shr.u32 warp, warp, 5; mov.u32 block, %ctaid.x;
mad.lo.u32 warp, block, 64, warp; add.u32 warp, warp, {site};
mul.lo.u32 block, warp, 2654435761; mul.lo.u32 warp, block, block;
shr.u32 warp, warp, 30; mul.lo.u32 warp, warp, 4000; nanosleep.u32 warp; }}
"""


def forms(case, count):
    """The modules: stock's first, then those that differ from it."""
    stock = lowered(case)
    answers = Client().solve(stock, alternatives=count, cache=False).alternatives
    return [stock, *[answer.module for answer in answers if not answer.stock]]


def ptx(case, module):
    backend, stages, gluon = make_backend(TARGETS[case.target]), {}, case.fn.is_gluon()
    language = Language.GLUON if gluon else Language.TRITON
    backend.add_stages(stages, backend.parse_options(case.options), language)
    module, metadata = bridge.load(module, home := context()), {}
    if gluon:
        module = stages["ttgir"](module, metadata)
        module.context = home
    return stages["ptx"](stages["llir"](module, metadata), metadata)


def is_exact(program, case, module, blocks=2):
    """Whether the emulator computes what the source does on numpy, and finds no race."""
    found, expected = program.arrays(blocks), program.arrays(blocks)
    emulate(program.source("kernel"), "kernel", blocks, program.arguments(expected))
    races = launch(ptx(case, module), program.arguments(found), (blocks,))
    return not races and all(map(np.array_equal, found, expected))


def verdicts(program, name, count, **options):
    """`is_exact`, for each of our best answers. Gluon may convert where it must."""
    case = as_case(program, name, blocks=2)
    options |= {"alternatives": count, "cache": False, "repair": program.gluon}
    result = Client().solve(lowered(case), **options)
    return [is_exact(program, case, answer.module) for answer in result.alternatives]


def rules_and_outcome(program):
    """The rules that a program's own layouts break, and whether they compute the right numbers."""
    case = as_case(program, "kernel", blocks=1)
    conflict = Client().check(module := lowered(case), cache=False).conflict
    rules = sorted({step.rule for step in conflict.constraints}) if conflict else []
    return rules, is_exact(program, case, module, blocks=1)


def delayed(case, module):
    """Compiled so that each warp sleeps for a time of its own at the start and after each barrier.

    The delays go into the PTX, where they cannot sway a choice of layouts or of barriers.
    """
    make_ptx = CUDABackend.make_ptx

    def with_delays(*arguments):
        places = r"\bbar\.sync[^;]*;|\$L__func_begin0:"
        text, count = re.subn(
            places, lambda at: at[0] + _DELAY.format(site=at.start()), make_ptx(*arguments)
        )
        assert count
        return text

    with tempfile.TemporaryDirectory() as folder:
        # The comment keeps it apart from the plain kernel in Triton's cache.
        path = Path(folder, "kernel.ttgir")
        path.write_text(f"{module}\n// delayed\n")
        with mock.patch.object(CUDABackend, "make_ptx", with_delays):
            return case.compile(ttgir=path)


def outcome(code, arguments):
    """The bytes of the arrays after one block of this PTX, which must not race."""
    assert not launch(code, arguments, (1,))
    return [given.tobytes() for given in arguments if isinstance(given, np.ndarray)]


def rewritten(case, **options):
    """The result of `rewrite` for a case, and the module that Triton lowers from that, if any."""
    results, target = [], f"{case.target},num_warps={case.num_warps}"

    def before(ttir):
        results.append(Client().rewrite(ttir, target, cache=False, **options))
        return results[0].module

    module = shown(case.compile, before)
    return results[0], module
