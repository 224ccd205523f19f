"""Datasets on the Hugging Face Hub."""

import re
from pathlib import Path

from simgym.datasets.robomimic_file import SUFFIXES
from simgym.errors import UserError


def locate(name: str | Path) -> Path:
    """Return a dataset's place on this machine. Text such as "owner/name" is a Hub id, and is
    downloaded, unless there is a folder `owner` here."""
    path = Path(name).expanduser()
    is_id = isinstance(name, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII)
    if not is_id or path.parent.exists() or path.suffix.lower() in SUFFIXES:
        return path
    try:
        from huggingface_hub import snapshot_download
    except ImportError:
        raise UserError(
            f"There is no folder {name}. If it is a Hub id, run this in simgym's folder: "
            "pip install '.[hub]'"
        ) from None
    try:
        return Path(snapshot_download(name, repo_type="dataset"))
    except (OSError, ValueError) as error:
        raise UserError(
            f"There is no folder {name}, and the Hub gives no such dataset ({error!s:.200})."
        ) from None
