import pytest

from edgecrack_runtime.engines.cuda import DRIVERS, open_driver
from tests.doubles.install import fake_gpu


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture(params=DRIVERS)
def back_end(request):
    return request.param


@pytest.fixture
def gpu(back_end):
    with fake_gpu(back_end) as gpu:
        yield gpu


@pytest.fixture
def driver(gpu):
    return open_driver()
