"""`tune=True` for `triton.autotune`: picks among the author's configs without compiling them all.

`takeover` catches a tuning, and makes a `candidate` of each config. The program's own process runs
Triton's front end, and hands its `sources` to a `pool` of processes, which lower them to TTGIR and
predict their times. The `race` then compiles and times those that have good `odds`. The winner goes
to the program by `handover`. If none fits the chip, `shrinking` says what would.
"""

# First: in the pool under `tilesat run` it installs the hook, which imports these modules.
import triton  # noqa: F401
