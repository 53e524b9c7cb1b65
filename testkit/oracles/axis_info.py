"""What the installed Triton's own AxisInfo says of a module.

Its bindings do not offer the analysis, so it is called by its symbols in the library.
"""

import ctypes
import mmap
import re
from functools import cache

import numpy as np
from triton._C import libtriton

_ADDRESS = ctypes.c_void_p
_ANALYSIS = rb"_ZN4mlir6triton22ModuleAxisInfoAnalysis"
_SECTION = np.dtype("<u4, <u4, <u8, <u8, <u8, <u8, <u4, <u4, <u8, <u8")
_SYMBOL = np.dtype("<u4, <u1, <u1, <u2, <u8, <u8")
_SYMBOL_TABLE, _VECTOR_BYTES = 2, 64


@cache
def _function(pattern):
    """The address and the mangled name of the first that matches."""
    path = libtriton.__file__
    with open(path, "rb") as file:
        image = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    start, count = (int.from_bytes(image[a:b], "little") for a, b in ((40, 48), (60, 62)))
    sections = np.frombuffer(image, _SECTION, count, start)
    table = next(section for section in sections if section[1] == _SYMBOL_TABLE)
    names = sections[table[6]]
    found = re.search(rb"\0(%s\w*)\0" % pattern, image[names[4] : names[4] + names[5]])
    symbols = np.frombuffer(image, _SYMBOL, table[5] // _SYMBOL.itemsize, table[4])
    offset = symbols["f4"][symbols["f0"] == found.start(1)][0]
    base = _word(ctypes.CDLL(path)._handle)  # The first field of its link_map.
    return base + int(offset), found[1]


def _word(address, kind=ctypes.c_int64):
    return kind.from_address(address).value


def _small_vector(address):
    return [_word(_word(address) + 8 * n) for n in range(_word(address + 8, ctypes.c_uint32))]


def _operation(module):
    if "nanobind" not in str(type(type(module))):
        return _word(_word(id(module) + 16))
    wrapped = id(module) + _word(id(module) + 16, ctypes.c_int32)
    is_direct = _word(id(module) + 20, ctypes.c_uint32) & 4
    return _word(wrapped if is_direct else _word(wrapped))


def believed(module):
    """For each result, in the order of the ops' ends: contiguity, divisibility and constancy
    along each axis."""
    constructor, name = _function(_ANALYSIS + rb"C[12]ENS_8ModuleOpE")
    analysis, no_callback = ctypes.create_string_buffer(4096), ctypes.create_string_buffer(64)
    option = ctypes.addressof(no_callback)
    if b"St8function" not in name:
        option, _ = _function(rb"_ZN4mlir6triton16AxisInfoAnalysis19loadDefaultAnalysis")
    ctypes.CFUNCTYPE(None, *[_ADDRESS] * 3)(constructor)(analysis, _operation(module), option)
    ask = ctypes.CFUNCTYPE(*[_ADDRESS] * 3)(_function(_ANALYSIS + rb"11getAxisInfo")[0])
    found = []

    def visit(op):
        for position in range(op.get_num_results()):
            facts = ask(analysis, op.get_result(position).id())
            vectors = (_small_vector(facts + n * _VECTOR_BYTES) for n in range(3))
            found.append(list(zip(*vectors, strict=True)))

    module.walk(visit)
    return found
