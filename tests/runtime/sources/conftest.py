import os

import pytest


@pytest.fixture(autouse=True)
def ordinary_scheduling():
    """Under root, the AV1 encoder leaves its caller at real-time priority, starving all others."""
    yield
    if hasattr(os, "sched_setscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
