"""Reads what ops say about layouts: the author's annotations, and an earlier inference's answer."""

import re
from collections.abc import Iterator, Sequence

from ..ir.graph import Op, Type, Value, split_commas
from .layouts import Layout, Shape, Tiled, Tmem, from_attribute, to_attribute
from .refs import Kind, Transforms, kind_of, parse_transforms, transforms_attribute

type Annotation = Layout | Transforms | Tmem

SUFFIXES = {Kind.VECTOR: "layouts", Kind.SMEM: "transforms", Kind.TMEM: "tmem_layouts"}
CASTS = {
    "mosaic_gpu.layout_cast": "new_layout",
    "mosaic_gpu.tmem_layout_cast": "new_layout",
    "mosaic_gpu.with_transforms": "transforms",
}


def parse(text: str, type: Type) -> Annotation:
    """A ValueError if the text is no layout of such a value."""
    kind = kind_of(type)
    if kind is Kind.SMEM:
        return parse_transforms(text)
    layout, shape = from_attribute(text)
    if shape not in (None, type.shape):
        raise ValueError(f"{text} is for another shape than {type}")
    if kind is Kind.VECTOR:
        return layout
    if not isinstance(layout, Tiled):
        raise ValueError(f"{text} is not a layout of tensor memory")
    return Tmem(layout)


def spell(annotation: Annotation, type: Type) -> str:
    if isinstance(annotation, Transforms):
        return transforms_attribute(annotation)
    return to_attribute(annotation, type.shape)


def written(op: Op, side: str, values: Sequence[Value]) -> Iterator[tuple[int, str | None]]:
    """The text of the `in` or `out` layout at each position that should have one."""
    for kind, suffix in SUFFIXES.items():
        if positions := [i for i, value in enumerate(values) if kind_of(value.type) is kind]:
            texts = split_commas(op.attributes.get(f"{side}_{suffix}", "[]")[1:-1])
            complete = len(texts) == len(positions)
            yield from zip(positions, texts if complete else [None] * len(positions), strict=True)


def declared(op: Op, side: str) -> Iterator[tuple[int, Annotation]]:
    """What a custom_primitive declares. It cannot declare layouts of tensor memory."""
    values = op.operands if side == "in" else op.results
    for position, text in written(op, side, values):
        if text is not None:
            yield position, parse(text, values[position].type)


def cast_target(op: Op) -> Annotation:
    return parse(op.attributes[CASTS[op.name]], op.result.type)


def annotations(op: Op) -> Sequence[Annotation]:
    if op.name in CASTS:
        return [cast_target(op)]
    if op.name == "mosaic_gpu.custom_primitive":
        return [annotation for side in ("in", "out") for _, annotation in declared(op, side)]
    return ()


def permutation(transpose: Op) -> Shape:
    results = transpose.attributes["permutation"].partition("->")[2]
    return tuple(map(int, re.findall(r"\d+", results)))


def reassociation(reshape: Op) -> Shape:
    """How many axes each group of an expand_shape or a collapse_shape has."""
    groups = split_commas(reshape.attributes["reassociation"][1:-1])
    return tuple(group.count(",") + 1 for group in groups)
