"""A run's output folder, and what it keeps there so that it can resume."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from dossier.api.errors import InvalidError


class Workspace:
    """`recipe` holds, as JSON values, all that decides the result. A run resumes only one with the same."""

    def __init__(self, out: Path, recipe: Mapping[str, object], fresh: bool) -> None:
        self.out = out
        self.work = out / "unfinished"
        self.checkpoints = self.work / "checkpoints"
        record, recipe = self.work / "recipe.json", json.loads(json.dumps(recipe))
        if not record.exists():
            if out.exists() and any(path != self.work or any(path.iterdir()) for path in out.iterdir()):
                raise InvalidError(f"{out} is not empty, and may hold a model in use. Give --out a new folder.")
        elif fresh:
            shutil.rmtree(self.work)
        elif changed := _differences(record, recipe):
            raise InvalidError(
                f"{out} holds an unfinished run with other {', '.join(changed)}. Give --fresh to start again."
            )
        # It holds copies of the documents.
        self.work.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_text(json.dumps(recipe))

    def last_checkpoint(self) -> str | None:
        """The newest that was written whole. A Trainer writes its state last."""
        whole = [state.parent for state in self.checkpoints.glob("checkpoint-*/trainer_state.json")]
        return str(max(whole, key=lambda folder: int(folder.name.rpartition("-")[2]))) if whole else None

    def finish(self) -> None:
        shutil.rmtree(self.work)


def fingerprint(items: Iterable[object]) -> str:
    """Stands for them in a recipe."""
    digest = hashlib.sha256()
    for item in items:
        digest.update(repr(item).encode(errors="replace"))
    return digest.hexdigest()


def _differences(record: Path, recipe: Mapping[str, object]) -> list[str]:
    try:
        earlier = json.loads(record.read_text())
    except ValueError:
        return ["settings"]
    return [name for name, value in recipe.items() if earlier.get(name) != value]
