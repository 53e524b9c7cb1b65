"""A kernel with all it takes to compile it and, on an sm_90 GPU, to run and check it.

All pointers and integer arguments are taken to be multiples of 16, but for the `unaligned`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon._runtime import GluonASTSource

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "sm_100": GPUTarget("cuda", 100, 32),
    "gfx908": GPUTarget("hip", "gfx908", 64),
    "gfx942": GPUTarget("hip", "gfx942", 64),
    "gfx950": GPUTarget("hip", "gfx950", 64),
    "gfx1100": GPUTarget("hip", "gfx1100", 32),
    "gfx1200": GPUTarget("hip", "gfx1200", 32),
    "gfx1250": GPUTarget("hip", "gfx1250", 32),
}


@dataclasses.dataclass
class Problem:
    grid: tuple
    args: list  # runtime arguments, in signature order
    outputs: list
    reference: Callable[[], list]
    tol: float = 2e-2

    def check(self):
        import torch

        for got, want in zip(self.outputs, self.reference(), strict=True):
            torch.testing.assert_close(got.float(), want.float(), atol=self.tol, rtol=self.tol)


@dataclasses.dataclass
class Case:
    fn: Any
    types: str  # one type for each runtime argument
    constexprs: dict
    num_warps: int = 4
    target: str = "sm_90"
    num_stages: int | None = None
    build: Callable | None = None
    stock_error: str | None = None  # set when stock Triton rejects the kernel
    unaligned: tuple[str, ...] = ()
    num_ctas: int = 1

    @property
    def signature(self):
        types = iter(self.types.split())
        return {n: "constexpr" if n in self.constexprs else next(types) for n in self.fn.arg_names}

    @property
    def options(self):
        stages = {} if self.num_stages is None else {"num_stages": self.num_stages}
        blocks = {"num_ctas": self.num_ctas} if self.num_ctas > 1 else {}
        return {"num_warps": self.num_warps, **stages, **blocks}

    def source(self):
        attrs = {
            (i,): [["tt.divisibility", 16]]
            for i, (name, ty) in enumerate(self.signature.items())
            if (ty[0] == "*" or ty == "i32") and name not in self.unaligned
        }
        cls = GluonASTSource if self.fn.is_gluon() else ASTSource
        return cls(self.fn, self.signature, self.constexprs, attrs)

    def compile(self, target=None, ttgir=None):
        """Compile from source, or from the .ttgir file at the path ``ttgir``."""
        src = str(ttgir) if ttgir else self.source()
        return triton.compile(src, target=TARGETS[target or self.target], options=self.options)

    def problem(self, device="cuda"):
        import torch

        torch.manual_seed(0)
        with torch.device(device):
            return self.build(torch, **self.constexprs)

    def launch(self, problem, compiled=None):
        """Run through the JIT, or run a kernel that ``compile`` returned."""
        if compiled is None:
            return self.fn[problem.grid](*problem.args, **self.constexprs, **self.options)
        args = list(problem.args)
        if isinstance(compiled.src, ASTSource):
            args += [self.constexprs[n] for n in self.fn.arg_names if n in self.constexprs]
        compiled[(*problem.grid, 1, 1)[:3]](*args)
        return compiled
