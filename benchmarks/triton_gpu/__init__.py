"""What the Triton benchmarks share. Importing it puts the test kernels on the path."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
