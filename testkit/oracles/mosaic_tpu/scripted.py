"""Compilers that answer as a test tells them to."""

from tilesat.clients.mosaic_tpu.libtpu.compiler import COVERED_VERSIONS, Schedule

TRANSIENT = Schedule(error="the TPU is already in use", transient=True)


class Scripted:
    """The first answer is stock's, and the last is repeated. Each is a Schedule, a number of
    bundles, or None for a refusal."""

    version = COVERED_VERSIONS[0]

    def __init__(self, *answers):
        self.answers, self.compiled = list(answers), 0

    def compile(self, call, chip):
        self.compiled += 1
        answer = self.answers.pop(0) if self.answers[1:] else self.answers[0]
        if isinstance(answer, Schedule):
            return answer
        return Schedule(answer, None if answer else "refused")


class Posing:
    """A real compiler under another version's name. `fault` may change each of its schedules."""

    def __init__(self, compiler, version, fault=lambda schedule: schedule):
        self._compiler, self.version, self._fault = compiler, version, fault
        self.compiled = 0

    def compile(self, call, chip):
        self.compiled += 1
        return self._fault(self._compiler.compile(call, chip))

    def dumping(self, *stages):
        return self

    def close(self):
        pass
