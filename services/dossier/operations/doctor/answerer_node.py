"""The checks of a machine that runs the answerer. They need only the base install."""

import asyncio

from dossier.answerer.settings import ModelSettings
from dossier.client.settings import ClientSettings
from dossier.operations.doctor.answer_model import check_answer_model
from dossier.operations.doctor.finding import Finding
from dossier.operations.doctor.judge import check_judge
from dossier.operations.doctor.services import check_service


async def examine_answerer_node(timeout_s: float) -> list[Finding]:
    addresses, model = ClientSettings(), ModelSettings()
    findings = await asyncio.gather(
        check_service("retriever", addresses.retriever_url),
        check_service("answerer", addresses.answerer_url),
        check_answer_model(model, timeout_s),
    )
    return [*findings, *await check_judge(model, timeout_s)]
