"""Each kernel's figures, and each library's."""

from itertools import groupby
from statistics import geometric_mean

from benchmarks.triton_models import SLOWER

_PACKED = ("int4", "int8_moe", "awq", "gptq", "w4a16", "fp8_cache")
"""How the names of problems with packed or widened weights, or with an fp8 cache, begin."""
_NAMED = "int4_moe_16", "int4_moe_512", "mla_decode"


def _speed(*kernels, mode="hook"):
    """Of them all, run one after the other."""
    return sum(k["us"]["stock"] for k in kernels) / sum(k["us"][mode] for k in kernels)


def faults(kernel):
    if "error" in kernel:
        yield f"FAILED: {kernel['error']}"
    elif "us" in kernel:
        if not kernel["agrees"]:
            yield "DIFFERS from stock by more than rounding"
        if kernel["stock_repeats"] and not kernel["has_stocks_bits"]:
            yield "BITWISE LACKS stock's bits"


def _row(kernel):
    row = f"{kernel['problem']:22} {kernel.get('kernel', ''):34.34} {kernel.get('outcome', ''):10}"
    if "us" in kernel:
        row += f"{kernel['us']['stock']:8.1f}{kernel['us']['hook']:8.1f}"
        row += f"{_speed(kernel):7.2f}x{_speed(kernel, mode='bitwise'):7.2f}x"
        row += "" if kernel["stock_repeats"] else "  stock's own bits vary"
    return "  ".join([row, *faults(kernel)])


def _means(title, kernels):
    if speeds := list(map(_speed, kernels)):
        slower = sum(speed < SLOWER for speed in speeds)
        figures = f"{geometric_mean(speeds):.3f}x; {slower} under {SLOWER}x"
        yield f"{title} ({len(speeds)}): {figures}; the least is {min(speeds):.2f}x"


def figures(kernels):
    """For one library's timed kernels. Means are geometric."""
    with_dots = [kernel for kernel in kernels if kernel["has_dots"]]
    for kernel in with_dots:
        if (problem := kernel["problem"]) in _NAMED:
            whole = [other for other in kernels if other["problem"] == problem]
            rest = f", and {_speed(*whole):.2f}x with its other kernels" * (len(whole) > 1)
            yield f"{problem}: {_speed(kernel):.2f}x{rest}"
    packed = [kernel for kernel in with_dots if kernel["problem"].startswith(_PACKED)]
    yield from _means("Packed weights or an fp8 cache", packed)
    yield from _means("All kernels with dots", with_dots)
    yield from _means("All kernels", kernels)
    agree, same = (sum(k[check] for k in kernels) for check in ("agrees", "has_stocks_bits"))
    yield f"Of {len(kernels)}, {agree} equal stock to rounding, and {same} to the bit under bitwise"


def report(kernels):
    """Returns whether any has a fault."""
    ordered = sorted(kernels, key=lambda kernel: (kernel["library"], kernel["problem"]))
    libraries = {name: list(its) for name, its in groupby(ordered, lambda k: k["library"])}
    for library, its in libraries.items():
        print(f"\n{library:68}{'stock us':>8}{'hook us':>8}{'hook':>8}{'bitwise':>8}")
        print(*map(_row, its), sep="\n")
    for library, its in libraries.items():
        timed, failed = [k for k in its if "us" in k], sum("error" in k for k in its)
        print(f"\n{library}: {len(its) - failed} kernels, {len(timed)} timed; {failed} failures")
        for line in figures(timed) if timed else ():
            print(f"  {line}")
    return any(fault for kernel in kernels for fault in faults(kernel))
