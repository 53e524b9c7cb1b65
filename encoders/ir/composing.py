"""Two lists of edits, of which the second was made for the outcome of the first, as one list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from .edits import Edit, Erase, Insert, SetAttributes, SetOperand, SetType
from .graph import Graph, Op


def _outcome(graph: Graph, edits: Sequence[Edit]) -> Iterator[Op | Insert]:
    """Where each op of the edited module comes from, in pre-order."""
    erased, added = set(), defaultdict(list)
    for edit in edits:
        if isinstance(edit, Erase):
            erased.add(edit.op)
        elif isinstance(edit, Insert):
            added[edit.before].append(edit)
    for op in graph.ops:
        yield from added[op.index]
        if op.index not in erased:
            yield op


def origins(graph: Graph, edits: Sequence[Edit]) -> list[int]:
    """For each op of the edited module, the op of `graph` whose location it has."""
    return [op.index if isinstance(op, Op) else op.like for op in _outcome(graph, edits)]


def _defined(op: Op) -> list[int]:
    arguments = [value for region in op.regions for block in region for value in block.arguments]
    return [value.id for value in (*op.results, *arguments)]


def compose(
    graph: Graph, first: Sequence[Edit], edited: Graph, second: Sequence[Edit]
) -> list[Edit]:
    """Edits of `graph`. `edited` is its outcome under `first`. Neither list may clone an op, nor
    erase one that has regions."""
    sources = [
        op if isinstance(op, Op) else replace(op, operands=[*op.operands])
        for op in _outcome(graph, first)
    ]
    values: dict[int, int] = {}
    for op, source in zip(edited.ops, sources, strict=True):
        before = _defined(source) if isinstance(source, Op) else source.results
        values.update(zip(_defined(op), before, strict=True))
    unused = count(max(len(graph.values), max(values.values(), default=0) + 1))
    likes, retyped = origins(graph, first), dict[int, str]()
    added, erased = defaultdict[int, list[Insert]](list), set[int]()
    changes = [edit for edit in first if not isinstance(edit, (Insert, Erase))]
    for edit in second:
        if isinstance(edit, SetType):
            retyped[values[edit.value]] = edit.type
            continue
        source = sources[edit.before if isinstance(edit, Insert) else edit.op]
        match edit, source:
            case Insert(), _:
                values.update({result: next(unused) for result in edit.results})
                place = source.index if isinstance(source, Op) else source.before
                operands = [values[value] for value in edit.operands]
                results = {values[value]: type for value, type in edit.results.items()}
                like = likes[edit.like]
                new = replace(edit, before=place, like=like, operands=operands, results=results)
                added[edit.before].append(new)
            case Erase(), _:
                erased.add(edit.op)
            case SetOperand(), Op():
                changes.append(SetOperand(source.index, edit.position, values[edit.value]))
            case SetOperand(), Insert():
                source.operands[edit.position] = values[edit.value]
            case SetAttributes(), Op():
                changes.append(SetAttributes(source.index, edit.attributes))
            case SetAttributes(), Insert():
                merged = source.attributes | edit.attributes
                source.attributes = {name: text for name, text in merged.items() if text}
    inserts: list[Edit] = []
    kept, gone = set[int](), set[int]()
    for index, source in enumerate(sources):
        inserts += added[index]
        if isinstance(source, Op):
            if index not in erased:
                kept.add(source.index)
        elif index in erased:
            gone.update(source.results)
        else:
            inserts.append(source)
    changes = [edit for edit in changes if getattr(edit, "value", None) not in gone]
    changes += [SetType(value, type) for value, type in retyped.items()]
    dead = [Erase(op.index) for op in reversed(graph.ops) if op.index not in kept]
    return [*inserts, *changes, *dead]
