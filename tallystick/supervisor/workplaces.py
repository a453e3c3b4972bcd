"""Notes where each run worked, so that a redaction from any folder finds its copies."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from tallystick.ledger.files import write_durably
from tallystick.streams.home import home
from tallystick.supervisor.state import slug


class Workplace(BaseModel):
    """The repository and the working tree of a run."""

    git_dir: Path
    tree: Path

    def remember(self, base: str) -> None:
        """`base` is the commit of the run's first checkpoint, which the ledger records."""
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_durably(_folder() / slug(base), self.model_dump_json().encode(), mode=0o600)

    @classmethod
    def recall(cls, base: str) -> Self | None:
        note = _folder() / slug(base)
        return cls.model_validate_json(note.read_bytes()) if note.exists() else None


def _folder() -> Path:
    return home() / "workplaces"
