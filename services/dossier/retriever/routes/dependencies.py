"""What routes are given. The app's lifespan builds each once."""

from typing import Annotated, Any

from fastapi import Depends, Request

from dossier.retriever.access import Caller
from dossier.retriever.corpus import Corpus
from dossier.retriever.ingestion.ingestion import Ingestion
from dossier.retriever.readers.workers import ReaderPool
from dossier.retriever.reviews.ledger import Ledger
from dossier.retriever.serving.retrieval import Retrieval
from dossier.retriever.traces.store import TraceStore
from dossier.web.auth import bearer


async def _caller(request: Request, _documented: Annotated[object, Depends(bearer)]) -> Caller:
    caller: Caller = request.state.caller
    return caller


def _built(name: str) -> Any:
    async def get(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get)


CallerDep = Annotated[Caller, Depends(_caller)]
CorpusDep = Annotated[Corpus, _built("corpus")]
IngestionDep = Annotated[Ingestion, _built("ingestion")]
ReadersDep = Annotated[ReaderPool, _built("readers")]
RetrievalDep = Annotated[Retrieval, _built("retrieval")]
TracesDep = Annotated[TraceStore, _built("traces")]
LedgerDep = Annotated[Ledger, _built("ledger")]
