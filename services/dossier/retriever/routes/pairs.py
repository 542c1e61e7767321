"""Pairs of documents that may be linked, and what a model or a person says of them."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from dossier.api.base import CollectionName
from dossier.api.links import Pair, PairDecision, PairList, PairQuery, PairReading
from dossier.retriever.routes.dependencies import CallerDep, CorpusDep

router = APIRouter(prefix="/collections/{collection}/pairs", tags=["documents"])


@router.get("")
async def list_pairs(
    collection: CollectionName, query: Annotated[PairQuery, Query()], caller: CallerDep, corpus: CorpusDep
) -> PairList:
    """Each later document with an earlier one that it may change. By default, those that are not settled."""
    caller.require_read([collection])
    return await asyncio.to_thread(lambda: corpus.pairs(collection).page(query))


@router.post("/readings")
async def add_reading(collection: CollectionName, body: PairReading, caller: CallerDep, corpus: CorpusDep) -> Pair:
    """Keeps what a model made of a pair, if all its words stand in the documents. A person's word outranks it."""
    caller.require_write(collection)
    return await corpus.add_reading(collection, body)


@router.post("/decisions")
async def decide_pair(collection: CollectionName, body: PairDecision, caller: CallerDep, corpus: CorpusDep) -> Pair:
    """Links a pair, dismisses it for good, or takes either back."""
    caller.require_write(collection)
    return await corpus.decide_pair(collection, body)
