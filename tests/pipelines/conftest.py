import pytest
from support.tools import needs


@pytest.fixture
def torch():
    return needs("torch")


@pytest.fixture
def data(torch):
    return torch.utils.data


@pytest.fixture
def sets(torch):
    return needs("support.loaders")
