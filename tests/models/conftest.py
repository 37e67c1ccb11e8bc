import pytest

from support.model_server import WIRES


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param
