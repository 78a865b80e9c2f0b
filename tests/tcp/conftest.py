import pytest

from tcp.network import Network


@pytest.fixture
def network(koine, namespaces):
    return Network(koine)
