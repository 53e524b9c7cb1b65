"""Small Mosaic GPU modules, written out directly so that the service's tests need no JAX."""

import random

WGMMA = (
    "#mosaic_gpu.TiledLayout<[[64, 8], [16, 8], [8, 8], [2]], warp_dims = [-7],"
    " lane_dims = [-3, -2], vector_dim = -1>"
)


def kernel(body, name, shape, file, line):
    """Each line of the body is at the next line of `file`. With no file, there are no locations."""
    vector, memref = f"vector<{shape}xf32>", f"memref<{shape}xf32>"
    lines = [
        f'%v0 = "mosaic_gpu.vector_load"(%x) : ({memref}) -> {vector}',
        *(text.replace("VECTOR", vector) for text in body),
        f'"mosaic_gpu.vector_store"(%v{len(body)}, %y) : ({vector}, {memref}) -> ()',
    ]
    if file:
        lines = [f'{text} loc("{file}":{line + n}:4)' for n, text in enumerate(lines)]
    inner = "\n      ".join(lines)
    return f"""\
module @{name} attributes {{mosaic_gpu.arch_major = 9 : i32, mosaic_gpu.arch_minor = 0 : i32}} {{
  func.func @main(%x: {memref}, %y: {memref}) {{
    %one = arith.constant 1 : index
    %threads = arith.constant 128 : index
    gpu.launch blocks(%i, %j, %k) in (%gi = %one, %gj = %one, %gk = %one)
               threads(%a, %b, %c) in (%ga = %threads, %gb = %one, %gc = %one) {{
      {inner}
      gpu.terminator
    }}
    return
  }}
}}
"""


def squares(name="squares", *, ops=2, shape="64x128", file="model.py", line=10):
    """Solvable. Another `name` makes it another kernel to the cache."""
    body = [f"%v{n + 1} = arith.mulf %v{n}, %v{n} : VECTOR" for n in range(ops)]
    return kernel(body, name, shape, file, line)


def conflict(name="conflict", *, file="model.py", line=10):
    """Unsat: the casts at `line + 1` and `line + 2` ask for layouts with no conversion between."""
    body = [
        f'%v1 = "mosaic_gpu.layout_cast"(%v0) <{{new_layout = {WGMMA}}}> : (VECTOR) -> VECTOR',
        '%v2 = "mosaic_gpu.layout_cast"(%v0)'
        " <{new_layout = #mosaic_gpu.WGStridedFragLayout<[64, 128], 2>}> : (VECTOR) -> VECTOR",
        "%v3 = arith.addf %v1, %v2 : VECTOR",
    ]
    return kernel(body, name, "64x128", file, line)


def slow(name):
    """Long enough at its solve to be interrupted."""
    return squares(name, ops=5000)


def nested(depth):
    return "module {\n" + "scf.execute_region {\n" * depth + "scf.yield }\n" * depth + "}\n"


def doubling_aliases(count=60):
    aliases = [f"#a{n + 1} = [#a{n}, #a{n}]" for n in range(count)]
    module = squares().replace("attributes {", f"attributes {{mosaic_gpu.note = #a{count}, ")
    return "\n".join(["#a0 = [1, 1]", *aliases, module])


def bytecode(text):
    import io

    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _jax_mlir_ext
    from jaxlib.mosaic.python import mosaic_gpu

    registry, context, file = ir.DialectRegistry(), ir.Context(), io.BytesIO()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    mosaic_gpu.register_dialect(context)
    ir.Module.parse(text, context).operation.write_bytecode(file)
    return file.getvalue()


def tangled(name, ops=1200):
    """So many live values meet that, with no presolve, Z3 is busy until its time is up."""
    choose, width, row = random.Random(1), ops // 4, "vector<128xf32>"
    body, live = [f"%zero = arith.constant dense<0.0> : {row}"], []
    load = '"mosaic_gpu.vector_load"(%x) : (memref<128x128xf32>) -> VECTOR'
    for number in range(width):
        body.append(f"%t{number} = {load}")
        live.append(f"%t{number}")
    for number in range(width, width + ops):
        left, right = choose.sample(live[-width:], 2)
        if (axis := choose.choice([None, None, 0, 1])) is not None:
            scratch = "{offset = 0 : i32, scratch_size = 2048 : i32}"
            body += [
                f"%r{number} = vector.multi_reduction <add>, {left}, %zero {scratch} [{axis}]"
                f" : VECTOR to {row}",
                f'%b{number} = "mosaic_gpu.broadcast_in_dim"(%r{number})'
                f" <{{broadcast_dimensions = array<i64: {1 - axis}>}}> : ({row}) -> VECTOR",
            ]
            left = f"%b{number}"
        body.append(f"%t{number} = arith.addf {left}, {right} : VECTOR")
        live.append(f"%t{number}")
    body.append(f"%v{len(body) + 1} = arith.addf %v0, {live[-1]} : VECTOR")
    return kernel(body, name, "128x128", None, 0)
