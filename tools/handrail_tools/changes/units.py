"""Files that are only right together: a database with its side files, and a repository's refs."""

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet, FileChange
from handrail_tools.changes.databases import database_of, databases_in, members
from handrail_tools.changes.disk import Disk
from handrail_tools.changes.git_state import ref_files, repositories_with_moved_refs, split_git
from handrail_tools.workspace.paths import Workspace, is_protected


def unit_of(name: str) -> str:
    """What is taken back together, or left together."""
    git_folder, inner = split_git(name)
    return git_folder if git_folder and not (inner and is_protected(name)) else database_of(name)


def with_guards(changes: ChangeSet, workspace: Workspace, blobs: BlobStore) -> ChangeSet:
    """Add the unchanged members of each unit, so that landing and undo notice if those move."""
    names = [name for found in databases_in(workspace, changes) for name in members(found)]
    for git_folder in repositories_with_moved_refs(changes.real):
        names += ref_files(workspace, git_folder)
    # Refs are kept, to be read for the summary. A database may be huge.
    hashed, kept = Disk(workspace), Disk(workspace, blobs)
    others = sorted(set(names) - {change.path for change in changes.changes})
    states = ((name, (kept if split_git(name)[0] else hashed).state(name)) for name in others)
    guards = (FileChange(name, state, state) for name, state in states)
    return ChangeSet((*changes.changes, *guards), changes.lost)
