"""Rewrite the generated parts of the manual. `make docs` runs this, and a test checks for drift."""

import re
from pathlib import Path

from scripts.settings_page import settings_page

ROOT = Path(__file__).resolve().parent.parent
_COPY = re.compile(r"<!-- copy of (\S+) -->\n```(\w+)\n.*?```", re.DOTALL)


def generated_pages() -> dict[Path, str]:
    """Return the text that each page of docs/ should have."""
    pages = {path: path.read_text("utf-8") for path in (ROOT / "docs").rglob("*.md")}
    pages = {path: _COPY.sub(_copy, text) for path, text in pages.items()}
    return pages | {ROOT / "docs/settings.md": settings_page()}


def _copy(block: re.Match[str]) -> str:
    """GitHub includes no files in a page, so a marked block holds a copy of its file."""
    name, language = block.groups()
    return f"<!-- copy of {name} -->\n```{language}\n{(ROOT / name).read_text('utf-8')}```"


if __name__ == "__main__":
    for page, content in generated_pages().items():
        page.write_text(content, "utf-8", newline="\n")
