import json

import pytest

from testkit.harness.triton_beliefs import comparison
from testkit.kernels.triton.versions import run_with_triton
from tilesat.encoders.triton.releases import RELEASES

pytestmark = pytest.mark.slow

SCRIPT = """
import json
from testkit.harness.triton_beliefs import comparison
print(json.dumps(comparison(range(200))))
"""


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_triton_believes_nothing_that_we_do_not_say_it_does(release):
    if release is RELEASES[0]:
        counts = comparison(range(200))
    else:
        counts = json.loads(run_with_triton(release.name, SCRIPT))
    # What it concludes in a loop, it weakens by what it had concluded on the way there.
    assert "less" not in counts and counts.get("more", 0) < counts["same"] / 50
