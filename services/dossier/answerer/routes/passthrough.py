"""The retriever's routes at the answerer's address, so that an app needs only one. See `RelayedRoute`."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Response, UploadFile

from dossier.answerer.routes.relay import RelayedRoute
from dossier.api.answer import AnswerResponse
from dossier.api.base import CollectionName, Day, DocumentId
from dossier.api.documents import CollectionList, Document, DocumentList, DocumentPatch, WriteRequest, WriteResponse
from dossier.api.entail import EntailRequest, EntailResponse
from dossier.api.health import Access
from dossier.api.pages import PageImage
from dossier.api.retrieve import RetrieveRequest, RetrieveResponse
from dossier.api.scope import ScopePage, ScopeRequest
from dossier.api.traces import Trace, TraceList
from dossier.web.auth import bearer
from dossier.web.replies import documented

router = APIRouter(route_class=RelayedRoute, dependencies=[Depends(bearer)], tags=["passed on to the retriever"])


@router.post("/retrieve", **documented(RetrieveResponse))
def retrieve(body: RetrieveRequest) -> None:
    """The evidence for a question, without an answer."""


@router.post("/scope", response_model=ScopePage)
def read_scope(body: ScopeRequest) -> None:
    """One page of a Scope's documents, whole, with its totals."""


@router.post("/entail", response_model=EntailResponse)
def entail(body: EntailRequest) -> None:
    """Whether each premise says what its claim says."""


@router.get("/collections", response_model=CollectionList)
def list_collections() -> None:
    """The collections that the key may read."""


@router.delete("/collections/{collection}", status_code=204)
def delete_collection(collection: CollectionName) -> None:
    """Deletes a collection with all its documents."""


@router.post("/collections/{collection}/documents", **documented(WriteResponse))
def add_documents(collection: CollectionName, body: WriteRequest, stream: bool = False) -> None:
    """Stores documents, all or none."""


@router.post("/collections/{collection}/files", **documented(WriteResponse))
def upload_file(
    collection: CollectionName,
    file: UploadFile,
    id: Annotated[str | None, Form(description="Default: the file's name.")] = None,
    metadata: Annotated[str | None, Form(description="A JSON object.")] = None,
    stream: bool = False,
) -> None:
    """Reads and stores a file."""


@router.get("/collections/{collection}/documents", response_model=DocumentList)
def list_documents(
    collection: CollectionName, limit: Annotated[int, Query(ge=1)] = 100, cursor: str | None = None
) -> None:
    """One page of a collection's documents, without their text."""


@router.get("/collections/{collection}/documents/{document_id:path}", response_model=Document)
def get_document(
    collection: CollectionName, document_id: DocumentId, version: str | None = None, as_of: Day | None = None
) -> None:
    """A document with its chunks and tables. With a `version` that is no longer current, 410."""


@router.patch("/collections/{collection}/documents/{document_id:path}", response_model=Document)
def update_document(collection: CollectionName, document_id: DocumentId, body: DocumentPatch) -> None:
    """Sets a document's links, parties, date or metadata, so that they outlast every later upload."""


@router.delete("/collections/{collection}/documents/{document_id:path}", status_code=204)
def delete_document(collection: CollectionName, document_id: DocumentId) -> None:
    """Deletes a document, and erases the prose of the traces that touched it."""


@router.get(
    "/collections/{collection}/files/{document_id:path}",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def get_file(collection: CollectionName, document_id: DocumentId) -> None:
    """The uploaded bytes, as an attachment."""


@router.get("/collections/{collection}/pages/{document_id:path}", response_model=PageImage)
def get_page(
    collection: CollectionName,
    document_id: DocumentId,
    page: Annotated[int | None, Query(ge=1)] = None,
    start: Annotated[int | None, Query(ge=0)] = None,
    end: Annotated[int | None, Query(ge=0)] = None,
    version: str | None = None,
) -> None:
    """A page of a PDF or a scan as a picture, with the boxes of the span from `start` to `end`."""


@router.get("/traces", response_model=TraceList)
def list_traces(limit: Annotated[int, Query(ge=1)] = 50, cursor: str | None = None) -> None:
    """One page of the traces that the key may read, newest first."""


@router.get("/traces/{trace_id}", response_model=Trace)
def get_trace(trace_id: str) -> None:
    """The turns of one search, with its answer where it has one."""


@router.put("/traces/{trace_id}/answer", status_code=204)
def attach_answer(trace_id: str, answer: AnswerResponse) -> None:
    """Keeps an answer with its trace, once. `/answer` does this itself."""


@router.get("/access", response_model=Access)
def access() -> None:
    """Whether keys are required."""
