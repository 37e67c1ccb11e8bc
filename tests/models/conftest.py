import pytest

from support.model_server import WIRES


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MIDTURN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
