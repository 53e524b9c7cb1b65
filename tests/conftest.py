import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from testkit.harness.servers import serving

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# GPU tests run in parallel processes, each of which would claim most of the memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Tests touch neither the user's cache nor the user's server.
_data = tempfile.TemporaryDirectory()
os.environ["TILESAT_DATA_DIR"] = _data.name
for _name in ("TILESAT_URL", "TILESAT_TOKEN"):
    os.environ.pop(_name, None)


@pytest.fixture(scope="session")
def server_url():
    with serving("--workers", "1") as url:
        yield url
