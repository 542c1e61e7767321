import pytest

from tests.standins.vllm import VllmStandin


@pytest.fixture
def vllm():
    with VllmStandin() as standin:
        yield standin
