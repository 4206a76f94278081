"""A whole ChangeSet as rows to review, and as one sentence."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from handrail_tools.changes import git_state
from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import ChangeSet, FileChange, is_folder, parent_of, renames
from handrail_tools.changes.diff import VERBS, DiffLine, FileDiff, diff_file, outline
from handrail_tools.changes.git_history import HistoryEffect
from handrail_tools.changes.git_summary import GitSummary
from handrail_tools.changes.losses import Losses
from handrail_tools.changes.outputs import Outputs
from handrail_tools.contract.words import counted, listed, short_path
from handrail_tools.workspace.paths import is_protected

_READ_AT_ONCE = 20
_LONGEST_NAME = 90


@dataclass(eq=False)
class Item:
    """One row: a file, a rename, a repository, or a folder of ignored output."""

    diff: FileDiff
    changes: Sequence[FileChange]
    is_group: bool = False
    loaded: bool = False

    def load(self, blobs: BlobStore) -> None:
        if self.is_group and not self.diff.lines:
            prefix, diff = len(self.diff.path), self.diff
            lines = tuple(
                DiffLine("-" if not c.after else " " if c.before else "+", c.path[prefix:])
                for c in self.changes
                if not is_folder(c.after or c.before)
            )
            self.diff = FileDiff(diff.path, diff.status, diff.note, lines=lines)
        elif not self.is_group and self.diff.status != "renamed":
            self.diff = diff_file(self.changes[0], blobs)
        self.loaded = True


class Review:
    """Only the first rows are compared at once, so that thousands of files open as fast as one."""

    def __init__(
        self,
        changes: ChangeSet,
        blobs: BlobStore,
        outputs: Outputs | None = None,
        *,
        undoing: bool = False,
        losses: Losses | None = None,
    ) -> None:
        """With `outputs`, a repository is one row, as is what is made in an ignored folder."""
        self.changes = changes
        self.blobs = blobs
        self._history = losses.history if losses else {}
        self._discarded = losses.discarded if losses else ()
        files: list[FileChange] = []
        groups: dict[str, list[FileChange]] = defaultdict(list)
        for change in changes.real:
            group = _group_of(change, outputs, undoing)
            (groups[group] if group else files).append(change)
        rows = list(_file_items(files, groups))
        self.counts = Counter(item.diff.status for item in rows)
        order = list(VERBS).index
        # The rarest kind of change comes first, so that a flood of another cannot bury it.
        rows.sort(key=lambda item: (self.counts[item.diff.status], order(item.diff.status)))
        self.items = [*(self._group_item(name, inside) for name, inside in groups.items()), *rows]
        for item in self.items[:_READ_AT_ONCE]:
            item.load(blobs)

    def headline(self) -> str:
        parts = [loss for effect in self._history.values() for loss in effect.losses]
        if len(parts) > 3:
            parts[2:] = [f"drop commits from {len(parts) - 2} more refs"]
        if discarded := self._discarded:
            names = [short_path(name, _LONGEST_NAME) for name in discarded]
            subject = names[0] if len(names) == 1 else counted(len(names), "file")
            parts.append(f"discard uncommitted changes to {subject}")
        loss_count, named = len(parts), set(discarded)
        files = [i for i in self.items if not i.is_group and i.diff.path not in named]
        for status, verb in VERBS.items():
            if items := [item for item in files if item.diff.status == status]:
                parts.append(f"{verb.lower()} {_name_of(items)}")
        groups = (item for item in self.items if item.is_group)
        # What is lost, and then what git records, must not be among those that are only counted.
        for item in sorted(
            groups, key=lambda i: (i.diff.status != "deleted", i.diff.path[-5:] != ".git/")
        ):
            if not item.diff.path.endswith(".git/"):
                verb = "delete" if item.diff.status == "deleted" else "write"
                parts.append(
                    f"{verb} {short_path(item.diff.path, _LONGEST_NAME)} ({item.diff.note})"
                )
            elif item.diff.status == "deleted":
                parts.append(f"delete the repository {item.diff.path}")
            elif not loss_count:
                parts.append(f"update git ({item.diff.note})")
        if len(parts) > (limit := 6 + loss_count):
            parts[limit - 1 :] = [f"write {len(parts) - limit + 1} more folders"]
        if any(effect.losses for effect in self._history.values()):
            text = "; ".join(parts)  # Those phrases contain commas.
        else:
            text = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
        text = text or "change nothing"
        return text[0].upper() + text[1:]

    def list_files(self) -> str:
        """For the model."""
        diffs = (item.diff for item in self.items)
        return listed([f"{d.status} {d.path}{f' ({d.note})' * bool(d.note)}" for d in diffs], 30)

    def _group_item(self, name: str, changes: list[FileChange]) -> Item:
        whole = next((change for change in changes if change.path == name), None)
        lines: tuple[DiffLine, ...] = ()
        if name.rpartition("/")[2] == ".git":
            inside = [c for c in self.changes.changes if git_state.split_git(c.path)[0] == name]
            effect = self._history.get(name, HistoryEffect())
            summary = GitSummary(inside, self.blobs, effect.refs)
            note = listed(effect.losses or summary.phrases, 4)
            commits = [(False, subject) for subject in effect.dropped_subjects] + summary.commits
            lines = tuple(DiffLine("+" if new else "-", text) for new, text in commits)
        else:
            note = counted(sum(not is_folder(c.after or c.before) for c in changes), "ignored file")
        status = outline(whole).status if whole else "changed"
        return Item(FileDiff(name + "/", status, note, lines=lines), changes, is_group=True)


def _group_of(change: FileChange, outputs: Outputs | None, undoing: bool) -> str:
    if outputs is None:
        return ""
    git_folder, inner = git_state.split_git(change.path)
    if is_protected(change.path) and change.after and not is_folder(change.after):
        # What can run a program is always shown in full.
        return git_folder if inner and inner.endswith(".sample") else ""
    if git_folder:
        return git_folder if inner or is_folder(change.after or change.before) else ""
    if not (change.after or undoing or outputs.is_routine(change.path)) or change.path.startswith(
        "/"
    ):
        return ""
    return outputs.ignored_folder(
        change.path if is_folder(change.after or change.before) else parent_of(change.path)
    )


def _file_items(changes: list[FileChange], groups: dict[str, list[FileChange]]) -> Iterator[Item]:
    parents = {parent_of(name) for name in (*groups, *(change.path for change in changes))}
    sources = renames(changes)
    moved = {source.path for source in sources.values()}
    for change in changes:
        if source := sources.get(change.path):
            yield Item(FileDiff(change.path, "renamed", f"from {source.path}"), [source, change])
            continue
        # A folder that comes or goes with a listed file needs no row of its own.
        implied = change.path in parents and not (change.before and change.after)
        if change.path not in moved and not implied:
            yield Item(outline(change), [change])


def _name_of(items: list[Item]) -> str:
    paths = [item.diff.path for item in items]
    if len(paths) == 1:
        return " to ".join(short_path(change.path, _LONGEST_NAME) for change in items[0].changes)
    folders = sum(is_folder(i.changes[0].after or i.changes[0].before) for i in items)
    counts = [(len(paths) - folders, "file"), (folders, "folder")]
    what = " and ".join(counted(*count) for count in counts if count[0])
    ends = [min(paths), max(paths)]
    shared = "" if any(path[0] == "/" for path in ends) else posixpath.commonpath(ends)
    return f"{what} in {short_path(shared, _LONGEST_NAME)}/" if shared else what
