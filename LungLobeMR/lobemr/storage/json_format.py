"""JSON files that say what they are, so that another program's are never taken for ours."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lobemr.storage.staging import staged_file

Record = dict[str, Any]


@dataclass(frozen=True)
class JsonFormat:
    name: str
    version: int

    @property
    def heading(self) -> Record:
        return {"format": self.name, "format_version": self.version}

    def write(self, path: Path, content: Record) -> None:
        with staged_file(path) as scratch:
            scratch.write_text(json.dumps(self.heading | content, indent=2) + "\n", "utf-8")

    def read(self, path: Path) -> Record | None:
        """Return the content, or None unless the file is of this format and no later version."""
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError):
            return None
        known = isinstance(content, dict) and content.get("format") == self.name
        versions = range(1, self.version + 1)
        return content if known and content.get("format_version") in versions else None

    def is_named_in(self, path: Path) -> bool:
        """Tell whether a file that cannot be read was meant to be of this format."""
        return json.dumps(self.name).encode() in path.read_bytes()[:200]
