import pytest

from tests.retriever.agent.rig import Rig
from tests.standins.vllm import VllmStandin


@pytest.fixture(scope="module")
def rig(start_module_retriever):
    with VllmStandin() as vllm:
        yield Rig(start_module_retriever, vllm)
