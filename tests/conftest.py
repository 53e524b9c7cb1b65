import os

import pytest
from hypothesis import HealthCheck, settings
from servers import serving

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


@pytest.fixture(scope="session")
def server_url():
    with serving("--workers", "1") as url:
        yield url
