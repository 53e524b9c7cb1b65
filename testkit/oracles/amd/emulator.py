"""Runs one block of the LLVM IR that Triton emits for AMD, with all threads in lockstep.

It knows no layouts: it shows what the compiled kernel computes. Every value is an array of raw
bits with a row for each thread and a column for each element of a vector.
"""

import operator
import re

import ml_dtypes
import numpy as np

from tilesat.encoders.ir.graph import split_commas

from . import cores

FLOATS = {"half": np.float16, "bfloat": ml_dtypes.bfloat16, "float": np.float32, "double": float}
LDS_BYTES = 1 << 19
_TYPE = r"(?:<\d+ x [^>]+>|\{[^}]*\}|ptr(?: addrspace\(\d\))?|i\d+|half|bfloat|float|double|void)"
_FLAGS = re.compile(
    r"\b(?:tail|nuw|nsw|nusw|nneg|disjoint|exact|inbounds|samesign|nonnull|noundef|contract"
    r"|readnone|readonly|writeonly) |, (?:align \d+|!\w+[.\w]* !\d+)"
)
_ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "udiv": operator.floordiv,
    "urem": operator.mod,
}
_FLOAT_ARITHMETIC = {"fadd": operator.add, "fsub": operator.sub, "fmul": operator.mul}
_WITHOUT_EFFECT = re.compile(r"llvm\.(assume|amdgcn\.(s\.|sched\.|wave\.barrier))")


def parse_type(text):
    """The number of elements, and their type."""
    vector = re.fullmatch(r"<(\d+) x (.*)>", text)
    return (int(vector[1]), vector[2]) if vector else (1, text)


def width(element):
    if element in FLOATS:
        return 8 * np.dtype(FLOATS[element]).itemsize
    return int(element[1:]) if element[0] == "i" else 64


def as_bytes(bits, kind):
    return np.ascontiguousarray(bits.astype(f"u{width(parse_type(kind)[1]) // 8}")).view(np.uint8)


def from_bytes(data, kind):
    size = width(parse_type(kind)[1]) // 8
    return np.ascontiguousarray(data).view(np.uint8).view(f"u{size}").astype(np.uint64)


def as_numbers(bits, kind):
    element = parse_type(kind)[1]
    if element in FLOATS:
        return as_bytes(bits, kind).view(FLOATS[element]).astype(float)
    spare = 64 - width(element)
    return (bits << np.uint64(spare)).view(np.int64) >> spare


def from_numbers(numbers, kind):
    element = parse_type(kind)[1]
    if element in FLOATS:
        return from_bytes(numbers.astype(FLOATS[element]), kind)
    return numbers.astype(np.int64).astype(np.uint64) & np.uint64((1 << width(element)) - 1)


class Block:
    def __init__(self, compiled, arguments):
        self.lanes = compiled.metadata.target.warp_size
        self.threads = np.arange(self.lanes * compiled.metadata.num_warps)
        head, *lines = compiled.asm["llir"].split("\ndefine ")[1].split("\n}")[0].splitlines()
        names = re.findall(r"%[\w.]+", head)
        self.values, self.places = {"@global_smem": self.splat(0)}, []
        memory = [np.zeros(LDS_BYTES, np.uint8)]
        for name, argument in zip(names, arguments, strict=False):
            if isinstance(argument, np.ndarray):
                self.places.append((argument, start := sum(map(len, memory))))
                memory.append(np.frombuffer(argument.tobytes(), np.uint8))
                argument = start
            self.values[name] = self.splat(argument)
        self.memory = np.concatenate(memory)
        self.code = {f"%{len(names)}": (statements := [])}
        for line in filter(None, lines):
            if label := re.match(r"([\w.]+):", line):
                self.code[f"%{label[1]}"] = statements = []
            elif not line.lstrip().startswith("#dbg"):
                statements.append(_FLAGS.sub("", line.strip()))

    def splat(self, number, count=1):
        return np.full((len(self.threads), count), number % (1 << 64), np.uint64)

    def operand(self, text):
        kind, rest = re.fullmatch(rf"({_TYPE}) (.*)", text).groups()
        return self.value(kind, rest), kind

    def value(self, kind, text):
        count, element = parse_type(kind)
        if text[0] in "%@":
            return self.values[text]
        if text in ("poison", "undef", "zeroinitializer", "null", "false", "true"):
            return self.splat(text == "true", count)
        if text.startswith("splat ("):
            return np.repeat(self.operand(text[7:-1])[0], count, axis=1)
        if text.startswith("getelementptr ("):
            return self.getelementptr(text[15:-1])
        if text[0] == "<":
            return np.hstack([self.operand(item)[0] for item in split_commas(text[1:-1])])
        if text[:3] in ("0xH", "0xR"):
            return self.splat(int(text[3:], 16))
        if element in FLOATS:
            number = np.uint64(int(text, 16)).view(float) if text[:2] == "0x" else float(text)
            return from_numbers(np.full((len(self.threads), 1), number), element)
        return self.splat(int(text) % (1 << width(element)))

    def run(self):
        """The earliest basic block that some thread is at goes first, which reunites branches."""
        labels = list(self.code)
        at, came_from = np.zeros_like(self.threads), np.zeros_like(self.threads)
        while (current := at.min()) < len(labels):
            self.active, merged = at == current, {}
            for statement in self.code[labels[current]]:
                name, op, rest = re.fullmatch(r"(?:(%\S+) = )?(\w+) ?(.*)", statement).groups()
                if op == "phi":
                    merged[name] = self.phi(rest, np.array(labels)[came_from])
                    continue
                self.assign(merged)
                merged = {}
                if op == "br":
                    targets = [
                        labels.index(label) for label in re.findall(r"label (%[\w.]+)", rest)
                    ]
                    taken = len(targets) == 1 or self.operand(split_commas(rest)[0])[0][:, 0] > 0
                    at = np.where(self.active, np.where(taken, targets[0], targets[-1]), at)
                    came_from[self.active] = current
                elif op == "ret":
                    at = np.where(self.active, len(labels), at)
                elif (result := self.execute(op, rest)) is not None:
                    self.assign({name: result})
        for array, start in self.places:
            array[...] = (
                self.memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
            )

    def assign(self, results):
        for name, new in results.items():
            self.values[name] = np.where(self.active[:, None], new, self.values.get(name, new))

    def phi(self, text, origins):
        kind, rest = re.fullmatch(rf"({_TYPE}) (.*)", text).groups()
        result = self.splat(0, parse_type(kind)[0])
        for value, label in (split_commas(pair[1:-1]) for pair in split_commas(rest)):
            if (chosen := self.active & (origins == label)).any():
                result[chosen] = self.value(kind, value)[chosen]
        return result

    def getelementptr(self, text):
        unit, pointer, index = split_commas(text)
        array = re.fullmatch(r"\[(\d+) x (.*)\]", unit)
        count, element = (int(array[1]), array[2]) if array else parse_type(unit)
        steps = as_numbers(*self.operand(index)) * count * width(element) // 8
        return self.operand(pointer)[0] + steps.astype(np.uint64)

    def load(self, addresses, kind, active):
        count, element = parse_type(kind)
        spans = addresses.astype(np.int64) + np.arange(count * width(element) // 8)
        return from_bytes(self.memory[spans * active[:, None]] * active[:, None], kind)

    def store(self, addresses, bits, kind, active):
        data = as_bytes(bits, kind)
        spans = addresses.astype(np.int64) + np.arange(data.shape[1])
        self.memory[spans[active]] = data[active]

    def execute(self, op, text):
        parts = split_commas(text)
        match op:
            case "fence":
                return None
            case "call":
                kind, name, inside = re.fullmatch(rf"({_TYPE}) @([\w.]+)\((.*)\).*", text).groups()
                if _WITHOUT_EFFECT.match(name):
                    return None
                return self.call(name, kind, [self.operand(x) for x in split_commas(inside)])
            case "getelementptr":
                return self.getelementptr(text)
            case "load":
                return self.load(self.operand(parts[1])[0], parts[0], self.active)
            case "store":
                return self.store(self.operand(parts[1])[0], *self.operand(parts[0]), self.active)
            case "zext" | "sext" | "trunc" | "fpext" | "fptrunc" | "bitcast" | "sitofp":
                source, _, to = text.rpartition(" to ")
                bits, kind = self.operand(source)
                if op == "bitcast":
                    return from_bytes(as_bytes(bits, kind), to)
                return bits if op == "zext" else from_numbers(as_numbers(bits, kind), to)
            case "icmp":
                predicate, _, first = parts[0].partition(" ")
                left, kind = self.operand(first)
                sides = left, self.value(kind, parts[1])
                if predicate[0] == "s":
                    sides = [as_numbers(side, kind) for side in sides]
                return getattr(operator, predicate[-2:])(*sides).astype(np.uint64)
            case "extractvalue":
                return self.operand(parts[0])[0][:, [int(parts[1])]]
            case "select" | "extractelement" | "insertelement" | "shufflevector":
                return self.rearrange(op, *[self.operand(part)[0] for part in parts])
        left, kind = self.operand(parts[0])
        right = self.value(kind, parts[1])
        if op in _FLOAT_ARITHMETIC:
            result = _FLOAT_ARITHMETIC[op](as_numbers(left, kind), as_numbers(right, kind))
        elif op == "ashr":
            result = as_numbers(left, kind) >> right.astype(np.int64)
        else:
            result = _ARITHMETIC[op](left, right)
        return from_numbers(result, kind)

    def rearrange(self, op, first, second, third=None):
        if op == "select":
            return np.where(first > 0, second, third)
        if op == "extractelement":
            return np.take_along_axis(first, second.astype(int), axis=1)
        if op == "insertelement":
            return np.where(np.arange(first.shape[1]) == third, second, first)
        return np.hstack([first, second])[:, third[0].astype(int)]

    def call(self, name, kind, operands):
        name, values = name.removeprefix("llvm.amdgcn."), [bits for bits, _ in operands]
        lane, first = self.threads % self.lanes, self.threads // self.lanes * self.lanes
        if name.startswith(("mfma", "wmma")):
            numbers = [
                (as_numbers(*operand), as_bytes(*operand))
                for operand in operands
                if operand[1] != "i1"
            ]
            return from_numbers(cores.multiply(name, numbers, self.lanes), kind)
        if name.startswith("llvm.fmuladd"):
            a, b, c = (as_numbers(*operand) for operand in operands)
            return from_numbers(a * b + c, kind)
        if name in ("fdot2", "sdot4"):
            a, b, c = (as_numbers(*operand) for operand in operands[:3])
            if name == "sdot4":
                a, b = (as_bytes(*operand).view(np.int8).astype(int) for operand in operands[:2])
            return from_numbers((a * b).sum(1, keepdims=True) + c, kind)
        if name.startswith(("workitem.id.x", "wave.id")):
            return from_numbers(
                self.threads[:, None] // (self.lanes if "wave" in name else 1), kind
            )
        if name.startswith("llvm.bitreverse"):
            return sum((values[0] >> n & 1) << width(kind) - 1 - n for n in range(width(kind)))
        if name.startswith("workgroup.id"):
            return self.splat(0)
        if name.startswith("readfirstlane"):
            return values[0][first]
        if name.startswith(("make.buffer.rsrc", "llvm.canonicalize")):
            return values[0]
        if name.startswith("raw.ptr.buffer"):
            *data, base, offset, more, _ = values
            inside, at = self.active & (offset[:, 0] < 1 << 31), base + offset + more
            return self.store(at, *operands[0], inside) if data else self.load(at, kind, inside)
        if name.startswith("ds.bpermute"):
            return values[1][first + values[0][:, 0].astype(int) // 4 % self.lanes]
        if swap := re.match(r"permlane(\d+)\.swap", name):
            upper, other = (lane & int(swap[1]) > 0)[:, None], self.threads ^ int(swap[1])
            old, new = values[:2]
            return np.hstack([np.where(upper, new[other], old), np.where(upper, new, old[other])])
        raise NotImplementedError(name)


def run(compiled, *arguments):
    """Runs block 0, and leaves the results in the arrays."""
    with np.errstate(all="ignore"):
        Block(compiled, arguments).run()
