"""MkDocs hooks for links that are written for GitHub, where they may leave docs/.

The README and the changelog become pages of the site, so that MkDocs checks their links too.
"""

import logging
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"
SOURCES = {DOCS / "overview.md": ROOT / "README.md", DOCS / "changelog.md": ROOT / "CHANGELOG.md"}
PLACES = {source: page for page, source in SOURCES.items()}
LINK = re.compile(r"\[([^][]*)\]\(([^):#]+)(#[^)]*)?\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the pages that lie outside docs/."""
    for page, source in SOURCES.items():
        files.append(File.generated(config, page.name, content=source.read_text("utf-8")))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Point each link at its page of the site. A link to a source file becomes plain text."""
    place = DOCS / page.file.src_uri
    source = SOURCES.get(place, place)

    def relink(link: re.Match[str]) -> str:
        label, path, anchor = link.groups("")
        target = (source.parent / path).resolve()
        if not target.exists():
            logging.getLogger("mkdocs.hooks").warning("%s links to no file: %s", source, path)
        target = PLACES.get(target, target)
        if not target.is_relative_to(DOCS):
            return label
        return f"[{label}]({Path(os.path.relpath(target, place.parent)).as_posix()}{anchor})"

    return LINK.sub(relink, markdown)
