import pytest

from tests.proxy.harness import Stage


@pytest.fixture
def stage():
    with Stage() as stage:
        yield stage
