"""Works out what `dossier ingest --sync` would remove, before anything is changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from dossier.api.documents import SOURCE_KEY, DocumentSummary
from dossier.api.errors import ConflictError
from dossier.cli.sources import source_id


@dataclass(frozen=True)
class Twin:
    """Another source of the collection that holds mostly the same files: probably this folder, before it moved."""

    source: str
    documents: int
    gone: int

    @property
    def advice(self) -> str:
        return (
            f"{self.documents} documents came from a folder at another path with much the same files, and {self.gone} "
            f"of those are not here, so they stay. If this folder was renamed or moved, add --adopt {self.source}. "
            "If it is another folder, --force takes only the files that both have."
        )


@dataclass(frozen=True)
class Sync:
    root: Path
    documents: int
    gone: list[str]
    twins: list[Twin]

    def refuse_if_most_go(self) -> None:
        """A mount that dropped looks like a folder that was emptied, and a delete erases past answers for good."""
        if 2 * len(self.gone) > self.documents:
            raise ConflictError(
                f"--sync would remove {len(self.gone)} of the {self.documents} documents that came from {self.root}, "
                "so nothing was changed. Check that the folder is mounted and whole. --dry-run lists them, and "
                "--allow-mass-delete removes them."
            )


def plan_sync(root: Path, stored: Iterable[DocumentSummary], listed: Collection[str], adopted: Collection[str]) -> Sync:
    """`listed` holds the ids of the files that were found, and `adopted` the sources that this folder used to be."""

    def is_gone(document_id: str) -> bool:
        # A hidden file is not listed, and may have been given by name.
        return document_id not in listed and not (root / document_id).is_file()

    by_source: dict[str, list[str]] = defaultdict(list)
    for document in stored:
        if isinstance(source := document.metadata.get(SOURCE_KEY), str):
            by_source[source].append(document.id)
    own = [name for source in {source_id(root), *adopted} for name in by_source.pop(source, [])]
    twins = []
    for source, names in by_source.items():
        here = sum(not is_gone(name) for name in names)
        if len(names) > here >= len(names) / 2:
            twins.append(Twin(source, len(names), len(names) - here))
    return Sync(root, len(own), sorted(filter(is_gone, own)), twins)
