"""Opening a project folder."""

import os
from pathlib import Path

from handrail.errors import SetupError
from handrail_tools.workspace.paths import Workspace


def open_workspace(folder: str | Path) -> Workspace:
    try:
        root = Path(os.path.realpath(os.path.expanduser(folder)))
    except FileNotFoundError:
        raise SetupError("The current folder no longer exists. Choose a project folder.") from None
    if not os.path.isdir(root):
        fault = "is not a folder" if os.path.exists(root) else "does not exist"
        raise SetupError(f"{root} {fault}. Choose a project folder.")
    if not os.access(root, os.R_OK | os.X_OK):
        raise SetupError(f"You have no permission to read {root}. Choose another folder.")
    return Workspace(root)
