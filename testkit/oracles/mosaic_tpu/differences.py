"""Every known difference between the open passes and libtpu 0.0.48. Our rules follow libtpu.

Besides those in the tables, the open passes:

- have no scheduler, so nothing is learnt from them about speed;
- refuse kernels that libtpu may since have learnt, so nothing is a conflict on their word alone;
- cannot read a 1-D vector times a matrix, nor an argmax of bf16: an error, and no refusal;
- round buffers up to whole tiles, and hide tilings behind `tpu.erase_memref_layout`;
- write `tpu.rotate` and `vector.transfer_read` where libtpu has other instructions.
"""

from tilesat.encoders.mosaic_tpu.rules.transfer import names

SPELLINGS = [
    ("#mosaic_tc.vpad", "#tpu.vpad"),
    ("integer_extended", "sign_extended"),
    # They have no such op, so it travels as an elementwise one that Pallas never emits.
    ("tpu.logistic", "math.cbrt"),
]
"""libtpu's, and theirs."""

WAIT = (
    r'wait_dma"\((%\w+), (%\w+), (%\w+)\) \{.*\} : \((memref<.*>), (memref<.*>), (memref<.*>)\)',
    r'wait_dma2"(\3, \1, \2) {operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>} : (\6, \4, \5)',
)
"""JAX 0.12's wait for a local copy, which it does not turn back into theirs, and theirs."""

LAYOUTS = {
    ("arith.trunci", "8,{0,0},(32,128)", "8,{0,0},(8,128)"): "they pack int8 in tiles of 8 rows",
    ("tpu.reshape", "32,{0,0},(8,128)", "32,{0,0},(1,128)"): "they regroup by single rows",
    ("arith.cmpf", "32,{1,0},(8,128)", "16,{1,0},(8,128)"): "they compare bf16 in 16 bits on v5",
    ("tpu.reduce_index", "32,{0,*},(8,128)", "32,{0,*},(8,128),-1"): "JAX 0.12 keeps its axis",
    ("tpu.reshape", "32,{0,*},(8,128),-1", None): "and then drops it in an op that they lack",
    **{
        (
            op,
            "32,{0,0},(8,128)",
            "32,{0,0},(8,128),-2",
        ): "in paged attention they keep an implicit row"
        for op in ("math.exp", *names("arith", "addf divf maximumf mulf subf"))
    },
}
"""An op, libtpu's layout for it by our rules, and theirs."""


def unexplained(layouts, compiler):
    """Those of (op, ours, the compiler's) that differ, and are not known to."""
    known = LAYOUTS if compiler.version.startswith("open") else ()
    return [each for each in layouts if each[1] != each[2] and each not in known]
