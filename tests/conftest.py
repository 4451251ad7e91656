"""Property tests are seeded and quick. `--hypothesis-profile=hunt` runs them for longer, on new examples."""

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.support import DIALECTS

settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],  # shrinking a failed conversation takes minutes
)
settings.register_profile(
    "hunt", settings.get_profile("quick"), max_examples=300, derandomize=False, phases=list(Phase)
)
settings.load_profile("quick")


@pytest.fixture(params=DIALECTS, scope="session")
def dialect(request):
    return request.param
