"""The questions to ask, and the documents to ask them of."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from dossier.api.documents import Metadata, NewDocument
from dossier.api.errors import InvalidError
from dossier.api.scope import DEFAULT_COLLECTION
from dossier.evaluation import beir
from dossier.evaluation.tasks import Task, read_tasks


@dataclass(frozen=True)
class File:
    id: str
    path: Path
    metadata: Metadata


@dataclass(frozen=True)
class Dataset:
    name: str
    tasks: list[Task]
    documents: Callable[[], Iterable[NewDocument | File]] | None
    """Read afresh at each call, since a corpus may not fit in memory. None where they are already in a collection."""

    def answerable(self) -> "Dataset":
        """Without the questions that name no evidence, on which a search alone can't be scored."""
        return replace(self, tasks=[task for task in self.tasks if task.evidence])

    def first(self, questions: int | None, documents: int | None) -> "Dataset":
        """The first documents, and the first questions of those that they answer."""
        if documents is None:
            return replace(self, tasks=self.tasks[:questions])
        if (read := self.documents) is None:
            raise InvalidError("--limit-documents needs a BEIR folder, or a folder given by --documents.")
        kept = {document.id for document in islice(read(), documents)}
        tasks = [task for task in self.tasks if task.document_ids <= kept]
        return Dataset(self.name, tasks[:questions], lambda: islice(read(), documents))

    def collection(self) -> str:
        """Where it lives unless told otherwise. The name follows the content, so no run meets another's documents."""
        if self.documents is None:
            named = sorted({task.collection or DEFAULT_COLLECTION for task in self.tasks})
            if len(named) > 1:
                raise InvalidError(f"The tasks are for several collections ({', '.join(named)}). Give --collection.")
            return named[0] if named else DEFAULT_COLLECTION
        digest = hashlib.sha256()
        for document in self.documents():
            digest.update(document.id.encode(errors="replace"))
            digest.update(
                document.path.read_bytes() if isinstance(document, File) else document.model_dump_json().encode()
            )
        return f"eval-{re.sub(r'[^A-Za-z0-9._-]+', '-', self.name)[:80]}-{digest.hexdigest()[:8]}"


def load_dataset(path: Path, files: Sequence[File] | None = None, split: str | None = None) -> Dataset:
    """A BEIR folder, or a task file with or without the files that it is about."""
    if path.is_dir():
        if files is not None:
            raise InvalidError("A BEIR folder has its own documents. Leave out --documents.")
        return Dataset(path.resolve().name, beir.read_queries(path, split), lambda: beir.read_corpus(path))
    if split is not None:
        raise InvalidError("A task file has no splits. Leave out --split.")
    return Dataset(path.stem, read_tasks(path), None if files is None else lambda: files)
