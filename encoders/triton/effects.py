"""Ops that do more than compute a function of each element: no layout is as good as another.

Such an op may tell threads apart, or act once for each copy of an element. Foreign code counts as
one unless it is known to be harmless.
"""

import re

from ..ir.graph import Op

ASSEMBLY, EXTERN = "tt.elementwise_inline_asm", "tt.extern_elementwise"

_MATH_LIBRARIES = ("__nv_", "__ocml_", "__triton_hip_")
_HARMLESS_PTX = re.compile(
    r"(?:@!?\w+\s+)?(?:\.reg|abs|addc?|and|bfe|bfi|bfind|bmsk|brev|clz|cnot|copysign|cos|cvt|div"
    r"|dp[24]a|ex2|fma|lg2|lop3|mad(?:24|c)?|max|min|mov|mul(?:24)?|neg|not|or|popc|prmt|rcp|rem"
    r"|rsqrt|sad|selp|setp?|sh[flr]|sin|slct|sqrt|subc?|szext|tanh|testp|xor)\b[^%\[]*"
)
_HARMLESS_AMD = re.compile(
    r"v_(?:pk_)?(?:add3?|and|ashrrev|bfe|bfi|cos|cvt|exp|fmac?|ldexp|log|lshl(?:rev)?|lshrrev|mad"
    r"|max3?|med3|min3?|mov|mul|not|or3?|perm|rcp|rsq|sin|sqrt|sub(?:rev)?|tanh|xor)_(?!\w*dpp)\w+"
    r"(?:[\s,|-]+(?:\$\d+|0x[\da-f]+|[\d.]+))*\|?"
)
_ESCAPED_SPACE = re.compile(r"\\0[9D]")
_COMMENT = re.compile(r"//[^\n]*")
_PURE_DIALECTS = ("arith.", "math.", "scf.", "cf.", "ub.")
_PURE = frozenset(
    f"tt.{name}"
    for name in """addptr approx_divf bitcast broadcast cat clampf expand_dims fp_to_fp
    get_num_programs get_program_id int_to_ptr join make_range map_elementwise.return mulhiui
    precise_divf precise_sqrt ptr_to_int reduce.return reshape return scan.return splat split
    trans""".split()  # noqa: SIM905
)
_WITH_BODY = ("tt.reduce", "tt.scan", "tt.map_elementwise")


def _is_harmless_assembly(op: Op) -> bool:
    text = _ESCAPED_SPACE.sub(" ", op.attributes["asm_string"][1:-1]).replace("\\0A", "\n")
    statements = [part.strip("{} ") for part in re.split(r"[;\n]", _COMMENT.sub("", text))]
    # AMD's scalar registers hold one lane's value for the whole wave.
    return "s" not in op.attributes["constraints"] and all(
        _HARMLESS_PTX.fullmatch(statement) or _HARMLESS_AMD.fullmatch(statement)
        for statement in statements
        if statement
    )


def only_computes(op: Op) -> bool:
    """Whether each thread works alone, on its registers."""
    return op.name.startswith(_PURE_DIALECTS) or op.name in _PURE


def sees_threads(op: Op) -> bool:
    """Whether `op` runs foreign code or a body of which we cannot say that it only computes."""
    if op.name == ASSEMBLY:
        return not (op.flag("pure") and _is_harmless_assembly(op))
    if op.name == EXTERN:
        return not (op.flag("pure") and op.attributes["symbol"][1:].startswith(_MATH_LIBRARIES))
    return op.name in _WITH_BODY and any(
        sees_threads(inner) if inner.name in (ASSEMBLY, EXTERN) else not only_computes(inner)
        for inner in op.descendants()
    )


def may_touch_memory(op: Op) -> bool:
    """Of an op that `sees_threads`. PTX reaches memory only through an address in brackets."""
    if op.name != ASSEMBLY:
        return True
    return bool(re.search(r"\[|\bcall\b|(flat|global|buffer|\bs)_", op.attributes["asm_string"]))
