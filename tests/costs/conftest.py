from datetime import UTC, datetime

import pytest
import time_machine

NOW = datetime(2026, 12, 22, 12, tzinfo=UTC)


@pytest.fixture
def clock():
    """Noon on 22 December 2026, until it is moved."""
    with time_machine.travel(NOW, tick=False) as traveller:
        yield traveller
