import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """The models are tiny, so more threads only spin, and starve the other workers."""
    with threadpool_limits(1):
        yield
