"""Loads, stores, copies and atomics."""

import numpy as np

from .arithmetic import computed
from .machine import runs
from .memory import ATOMIC
from .values import decoded, encoded, width

_ATOMICS = ("add", "min", "max", "and", "or", "xor", "exch", "cas")


def _addresses(block, statement, terms):
    spaces = {word.partition("::")[0] for word in statement.words}
    if not spaces & {"global", "shared"}:
        raise NotImplementedError(".".join(statement.words))
    return block.address(terms, "shared" in spaces)


def _parameter(block, place, size):
    name, offset = [*place, "0"][:2]
    if name.startswith("%"):
        raise NotImplementedError("a parameter at an address in a register")
    return block.parameters[name][:, int(offset) : int(offset) + size]


def _as_bytes(registers, size):
    return np.stack(registers, 1).astype(f"u{size}").view(np.uint8)


def _as_registers(data, size):
    return list(data.view(f"u{size}").T.astype(np.uint64, order="C"))


@runs("ld")
def load(block, statement):
    [kind], (results, place, *_), active = statement.types, statement.operands, block.active
    data = np.zeros((len(active), len(results) * width(kind)), np.uint8)
    if statement.words[1] == "param":
        data[:] = _parameter(block, place, data.shape[1])
    else:
        addresses, threads = _addresses(block, statement, place)[active], block.threads[active]
        data[active] = block.memory.load(addresses, data.shape[1], threads, statement.line)
    found = _as_registers(data, width(kind))
    return [encoded(decoded(bits, kind), kind) for bits in found] if kind[0] == "s" else found


@runs("st")
def store(block, statement):
    [kind], (place, values, *_), active = statement.types, statement.operands, block.active
    data = _as_bytes([block.operand(name, kind) for name in values], width(kind))[active]
    if statement.words[1] == "param":
        _parameter(block, place, data.shape[1])[active] = data
    else:
        addresses = _addresses(block, statement, place)[active]
        block.memory.store(addresses, data, block.threads[active], statement.line)


@runs("cp")
def copy(block, statement):
    """What lies beyond the bytes to read is filled with zeros."""
    if "global" in statement.words:
        near, far, [size], [given], *_ = statement.operands
        size, threads, active = int(size, 0), block.threads, block.active
        wanted = (np.arange(size) < block.numbers(given, "s32")[:, None]) & active[:, None]
        data, reads = np.zeros(wanted.shape, np.uint8), wanted.any(1)
        sources = block.address(far, shared=False)[reads]
        data[reads] = block.memory.load(sources, size, threads[reads], statement.line)
        places = block.address(near, shared=True)[active]
        block.memory.store(places, (data * wanted)[active], threads[active], statement.line)


@runs("atom", "red")
def atomic(block, statement):
    """Threads with one address take turns, in order."""
    returns, [kind], memory = statement.words[0] == "atom", statement.types, block.memory
    place, *given = statement.operands[returns:]
    name = next(w for w in statement.words if w in _ATOMICS)
    addresses, size = _addresses(block, statement, place), width(kind)
    operands = [np.stack(list(map(block.bits, names)), 1) for names in given]
    before, waiting = np.zeros_like(operands[0]), block.threads[block.active]
    while len(waiting):
        turn = waiting[np.unique(addresses[waiting], return_index=True)[1]]
        access = turn, statement.line, ATOMIC
        data = memory.load(addresses[turn], size * before.shape[1], *access)
        before[turn] = old = data.view(f"u{size}").astype(np.uint64)
        new = operands[-1][turn]
        if name == "cas":
            new = np.where(old == decoded(operands[0][turn], kind), new, old)
        elif name != "exch":
            new = computed([name], kind, [old, new])
        memory.store(addresses[turn], _as_bytes(list(new.T), size), *access)
        waiting = np.setdiff1d(waiting, turn)
    return list(before.T.copy()) if returns else None
