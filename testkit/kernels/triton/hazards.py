"""Generated kernels that write what they read, and so depend on the order of their own accesses.

Some hold a barrier where they need one, some are right only by stock's habits, and some race even
under stock. `testkit.oracles.ptx` tells which.
"""

from .generated import INPUTS, TRIPS, Program, as_case


class Hazards(Program):
    WARPS, PER_THREAD = (2, 4, 4, 4, 8), (1, 2, 4, 8, 8, 16)

    def steps(self, large):
        choose = self.random
        kinds = choose.choices(["i8", "fp16", "fp16", "fp32"], k=2)
        self.types[: INPUTS + 1] = choose.choices(kinds, k=INPUTS + 1)
        self.aliases = list(range(len(self.types)))
        """The array that a launch passes for each pointer."""
        for pointer in range(1, INPUTS + 1):
            earlier = [a for a in self.aliases[:pointer] if self.types[a] == self.types[pointer]]
            if earlier and choose.random() < (0.6 if pointer == INPUTS else 0.15):
                self.aliases[pointer] = choose.choice(earlier)
        steps = choose.choices(self.HAZARDS, k=choose.randint(1, 2))
        steps += choose.choices(self.OTHERS, k=choose.randint(0, 2))
        return choose.sample(steps, len(steps))

    def arguments(self, arrays):
        return super().arguments([arrays[n] for n in self.aliases])

    def base(self, array, extent):
        """Blocks share nothing, whichever pointers are one."""
        self.extents = [TRIPS * self.size] * len(self.extents)
        return super().base(array, TRIPS * self.size)

    def alias(self, array):
        return self.random.choice(
            [n for n in range(INPUTS) if self.aliases[n] == self.aliases[array]]
        )

    def spots(self, array, form):
        """Pointers to a scalar, a vector or a tile, in one of several orders."""
        base, shift = self.base(array, 0), self.random.choice([0, 0, 1, 8, self.columns // 2])
        if form == "scalar":
            return base
        if form == "rows":
            return f"{base} + (r + {shift}) % {self.rows}" if shift else f"{base} + r"
        c = f"((c + {shift}) % {self.columns})" if shift else "c"
        if form == "columns":
            return f"{base} + {c}"
        if self.random.random() < 0.2:
            return f"{base} + r[:, None] + {c}[None, :] * {self.rows}"
        return f"{base} + r[:, None] * {self.random.choice([self.columns, 'n'])} + {c}[None, :]"

    def read(self, array, form):
        """Leaves a name for what was read, ready to broadcast."""
        name = f"u{len(self.lines)}"
        self.lines.append(f"{name} = tl.cast(tl.load({self.spots(array, form)}), {self.type})")
        return name + {"rows": "[:, None]", "columns": "[None, :]"}.get(form, "")

    def write(self, array, form):
        """A value as small as the inputs are."""
        plain = {"scalar": "block", "rows": "r + block", "columns": "c + block"}
        reduced = {"scalar": "tl.max(v)", "rows": "tl.max(v, 1)", "columns": "tl.max(v, 0)"}
        value = self.random.choice([plain, reduced]).get(form, "v")
        value = f"(tl.cast({value}, tl.int32) + {len(self.lines)}) & 7"
        self.lines.append(f"tl.store({self.spots(array, form)}, {value})")

    def between(self):
        """What may or may not order two accesses."""
        kind = self.random.choice(["barrier", "sum", "sum", "sum", "sum", "other", "nothing"])
        if kind == "barrier":
            self.lines.append("tl.debug_barrier()")
        elif kind == "sum":
            axis = self.random.choice([0, 0, 0, 1])
            self.update(f"v - tl.max(v, {axis}){('[None, :]', '[:, None]')[axis]}", 2 * self.bound)
        elif kind == "other":
            self.random.choice([Program.summarize, Program.transposed, Program.shuffle])(self)

    def forms(self):
        first, second = self.random.choices(["scalar", "rows", "columns", "columns", "tile"], k=2)
        return first, first if self.random.random() < 0.7 else second

    def reread(self):
        array, (first, second) = self.input(), self.forms()
        self.write(array, first)
        self.between()
        self.update(f"v + {self.read(self.alias(array), second)}", self.bound + 8)

    def overwrite(self):
        array, (first, second) = self.input(), self.forms()
        value = self.read(array, first)
        self.between()
        self.write(self.alias(array), second)
        self.update(f"v + {value}", self.bound + 8)

    def write_twice(self):
        array, (first, second) = self.input(), self.forms()
        self.write(array, first)
        self.between()
        self.write(self.alias(array), second)

    def nested(self, head):
        self.lines.append(head)
        start, unwritten, self.unwritten = len(self.lines), self.unwritten, []
        self.random.choice([Hazards.reread, Hazards.overwrite])(self)
        self.between()
        self.wrap()
        self.lines[start:] = [f"    {line}" for line in self.lines[start:]]
        self.unwritten, self.bound = unwritten, 1 << 10

    def repeat(self):
        self.nested(f"for _ in range({self.random.choice([2, 3, f'n // {self.columns // 2}'])}):")

    def sometimes(self):
        self.nested("if block % 2 == 0:")

    HAZARDS = (reread, reread, overwrite, overwrite, write_twice, repeat, sometimes)
    OTHERS = (
        *(Program.combine, Program.scale, Program.normalize, Program.summarize, Program.summarize),
        *(Program.scan, Program.groups, Program.transposed, Program.loop, Program.atomic),
    )


def hazardous(seed, blocks=32):
    """A Case, and the arguments of a launch on numpy's arrays."""
    program = Hazards(seed, large=False)
    return as_case(program, f"hazardous_{seed}", blocks), program.arguments(program.arrays(blocks))
