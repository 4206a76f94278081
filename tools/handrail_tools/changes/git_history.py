"""Which commits and stashes a ChangeSet would make unreachable, according to git itself."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet, FileState, is_folder
from handrail_tools.changes.git_preview import (
    GitDirectory,
    UnreadableRepositoryError,
    is_ref_storage,
    preview_repository,
)
from handrail_tools.changes.git_state import REF_NOUNS, split_git, split_submodule
from handrail_tools.changes.stashes import FutureWorkingTree
from handrail_tools.contract.words import counted
from handrail_tools.workspace.git import find_repository, find_working_tree, get_common_directory
from handrail_tools.workspace.paths import Workspace

_BARE_REF_STORAGE = re.compile(r"(.+?)/(?:HEAD$|packed-refs$|refs/|reftable/)")
_MAX_DESCRIBED_REFS = 10
_MAX_SUBJECTS = 200


@dataclass
class HistoryEffect:
    """The effect on one `.git` directory, with its submodules."""

    losses: list[str] = field(default_factory=list)
    """Imperative phrases, such as "reset main, dropping 1 commit"."""
    dropped_subjects: list[str] = field(default_factory=list)
    added_objects: set[str] = field(default_factory=set)
    """The ids of the objects that become reachable."""
    refs: tuple[dict[str, str], dict[str, str]] | None = None
    """The top repository's refs before and after, if any ref storage changes."""


def find_history_effects(
    changes: ChangeSet, workspace: Workspace, blobs: BlobStore
) -> dict[str, HistoryEffect]:
    """Return the effect on each git directory whose refs change."""
    effects: dict[str, HistoryEffect] = defaultdict(HistoryEffect)
    states_by_path = {workspace.root / change.path: change.after for change in changes.real}
    own_repository = find_repository(workspace.root)
    for (git_directory, module), states in _group_by_repository(changes, workspace).items():
        real = workspace.root / git_directory / module
        is_removed = "" in states and not is_folder(states[""])
        if is_removed or not (real / "HEAD").exists() or not any(map(is_ref_storage, states)):
            continue
        is_own = own_repository is not None and real == get_common_directory(own_repository[1])
        top = own_repository[0] if own_repository and is_own else find_working_tree(real)
        working_tree = FutureWorkingTree(top, states_by_path, blobs)
        effect = effects[git_directory]
        loss_count = len(effect.losses)
        try:
            with preview_repository(real, states, blobs) as after:
                refs = _compare_repositories(GitDirectory(real), after, effect, working_tree)
            effect.refs = effect.refs if module else refs
        except UnreadableRepositoryError, OSError:
            effect.losses.append("change refs that git cannot check, which may drop commits")
        if not is_own:
            named = (f"{loss} in {workspace.name(top)}" for loss in effect.losses[loss_count:])
            effect.losses[loss_count:] = list(named)
    return effects


def _group_by_repository(
    changes: ChangeSet, workspace: Workspace
) -> dict[tuple[str, str], dict[str, FileState | None]]:
    """Group new states by git directory and submodule prefix. Bare repositories are included."""
    outside_git = [change for change in changes.real if not split_git(change.path)[0]]
    candidates = {match[1] for c in outside_git if (match := _BARE_REF_STORAGE.match(c.path))}
    bare = [name for name in candidates if (workspace.root / name / "objects").is_dir()]
    repositories: dict[tuple[str, str], dict[str, FileState | None]] = defaultdict(dict)
    for change in changes.real:
        git_directory, inner = split_git(change.path)
        for name in () if git_directory else bare:
            if f"{change.path}/".startswith(f"{name}/"):
                git_directory, inner = name, change.path[len(name) + 1 :]
        if git_directory:
            module, inner = split_submodule(inner)
            repositories[git_directory, module][inner] = change.after
    return repositories


def _compare_repositories(
    before: GitDirectory,
    after: GitDirectory,
    effect: HistoryEffect,
    working_tree: FutureWorkingTree,
) -> tuple[dict[str, str], dict[str, str]]:
    old_refs, new_refs = before.list_refs(), after.list_refs()
    old_stashes, new_stashes = before.list_stashes(old_refs), after.list_stashes(new_refs)
    old_tips, new_tips = before.list_tips() + old_stashes, after.list_tips() + new_stashes
    if not set(old_tips).issuperset(new_tips):
        # A partial clone lacks some of the objects.
        added = _walk_commits(after, new_tips, old_tips, "--objects", "--missing=allow-any")
        effect.added_objects.update(line.partition(" ")[0] for line in added)
    lines = _walk_commits(after, old_tips, new_tips, "--pretty=oneline", "--no-abbrev-commit")
    dropped = dict(line.partition(" ")[::2] for line in lines)
    for stash in dropped.keys() & old_stashes:
        for commit in working_tree.list_restored_commits(after, stash):
            dropped.pop(commit, None)
    if not dropped:
        return old_refs, new_refs
    losses = list(_describe_ref_losses(after, old_refs, new_refs, new_tips))
    if stash_count := len(dropped.keys() & old_stashes):
        losses.append(f"drop {counted(stash_count, 'stash', 'stashes')}")
    effect.losses += losses or [
        f"leave a detached HEAD, dropping {counted(len(dropped), 'commit')}"
    ]
    effect.dropped_subjects += list(dropped.values())[:_MAX_SUBJECTS]
    return old_refs, new_refs


def _describe_ref_losses(
    repository: GitDirectory, old_refs: dict[str, str], new_refs: dict[str, str], tips: list[str]
) -> Iterator[str]:
    moved = [ref for ref in old_refs if old_refs[ref] != new_refs.get(ref) and ref != "refs/stash"]
    for ref in moved[:_MAX_DESCRIBED_REFS]:
        old, new = old_refs[ref], new_refs.get(ref)
        if not (count := len(_walk_commits(repository, [old], tips))):
            continue
        kind, _, name = ref.removeprefix("refs/").partition("/")
        name = name if kind in REF_NOUNS else ref
        if new is None:
            action = f"delete {REF_NOUNS.get(kind, 'ref')}"
        elif repository.query("merge-base", "--is-ancestor", new, old) is not None:
            action = "reset"
        else:
            action = "rewrite"
        yield f"{action} {name}, dropping {counted(count, 'commit')}"
    others = [old_refs[ref] for ref in moved[_MAX_DESCRIBED_REFS:]]
    if count := len(_walk_commits(repository, others, tips)):
        yield f"change {counted(len(others), 'more ref')}, dropping {counted(count, 'commit')}"


def _walk_commits(
    repository: GitDirectory, tips: Sequence[str], excluded: Sequence[str], *options: str
) -> list[str]:
    revisions = [*tips, *(f"^{commit}" for commit in excluded)]
    stdin = "".join(f"{revision}\n" for revision in revisions)
    return repository.list_lines("rev-list", *options, "--stdin", stdin=stdin) if tips else []
