import pytest


@pytest.fixture(autouse=True, scope="module")
def empty_triton_cache(tmp_path_factory):
    """A kernel from the cache would never reach the solver."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield
