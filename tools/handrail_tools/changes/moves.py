"""Recognizing which changes in a ChangeSet are the two ends of a rename."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from handrail_tools.changes.blobs import digest_of
from handrail_tools.changes.changeset import FileChange, FileState, is_folder, parent_of, renames


class Moves:
    """Maps the target path of each rename to its source path."""

    def __init__(self, changes: Sequence[FileChange]) -> None:
        """`changes` has no guards."""
        self._ambiguous: set[str] = set()
        self.directories = self._find_directory_moves(changes)
        self.contents: dict[str, str] = {}
        """The paths inside `directories`, which move with them."""
        for change in changes if self.directories else ():
            for ancestor in iterate_ancestors(change.path):
                if source := self.directories.get(ancestor):
                    self.contents[change.path] = source + change.path.removeprefix(ancestor)
        moved = {*self.contents, *self.contents.values()}
        self.files = self._find_file_moves([c for c in changes if c.path not in moved])
        self.ambiguous_sources = self._ambiguous & {
            *self.directories.values(),
            *self.files.values(),
        }
        """Those that equal another source, so that their targets are a guess."""

    def list_sources(self) -> set[str]:
        return {*self.directories.values(), *self.contents.values(), *self.files.values()}

    def list_certain_sources(self, changes: Sequence[FileChange]) -> set[str]:
        """Return the sources whose later content belongs at their target and nowhere else.

        That excludes a guessed pair, a tree with no file, and a source that is created again
        from its old content, as by `sed -i.bak`.
        """
        by_path = {change.path: change for change in changes}
        files = (s for s in self.contents.values() if not is_folder(by_path[s].before))
        non_empty = {ancestor for source in files for ancestor in iterate_ancestors(source)}
        tops = {*self.files.values(), *non_empty.intersection(self.directories.values())}
        tops -= self.ambiguous_sources
        empty = digest_of(b"")
        tops = {
            source
            for source in tops
            if (after := by_path[source].after) is None
            or after.digest == empty
            or source in self.files
        }
        inside = (s for s in self.contents.values() if not tops.isdisjoint(iterate_ancestors(s)))
        return tops.union(inside)

    def _find_directory_moves(self, changes: Sequence[FileChange]) -> dict[str, str]:
        """Pair each removed tree with a created one that has the same names, states and mtimes."""
        removed = [c for c in changes if c.before and not is_folder(c.after)]
        created = [c for c in changes if c.after and not is_folder(c.before)]
        if not (
            any(is_folder(c.before) for c in removed) and any(is_folder(c.after) for c in created)
        ):
            return {}
        # A container's changes have no mtimes.
        has_mtimes = any(change.modified for change in created)
        tree_ids: dict[Hashable, int] = {}
        old = {c.path: (c.before, c.was_modified if has_mtimes else 0) for c in removed if c.before}
        new = {c.path: (c.after, c.modified) for c in created if c.after}
        pairs = self._pair_groups(_group_trees(old, tree_ids), _group_trees(new, tree_ids))
        moves: dict[str, str] = {}
        sources: set[str] = set()
        source_ancestors: set[str] = set()
        for target, source in sorted(pairs.items()):
            overlaps = source in source_ancestors or not sources.isdisjoint(
                iterate_ancestors(source)
            )
            if not overlaps and moves.keys().isdisjoint(iterate_ancestors(target)):
                moves[target] = source
                sources.add(source)
                source_ancestors.update(iterate_ancestors(source))
        return moves

    def _find_file_moves(self, changes: Sequence[FileChange]) -> dict[str, str]:
        """A rename keeps content and mtime. Where an mtime is unknown, content alone decides."""
        sources: dict[Hashable, list[str]] = defaultdict(list)
        targets: dict[Hashable, list[str]] = defaultdict(list)
        for change in changes:
            old, new = _get_content(change.before), _get_content(change.after)
            if new and new != old and change.modified:
                targets[new, change.modified].append(change.path)
            if old and new != old and change.was_modified:
                sources[old, change.was_modified].append(change.path)
        pairs = self._pair_groups(sources, targets)
        by_path = {change.path: change for change in changes}
        # A source that was written in place still has its inode, so the target is a copy of it.
        moves = {
            target: source
            for target, source in pairs.items()
            if not _get_content(by_path[source].after) or by_path[source].splits or source in pairs
        }
        moved = {*moves, *moves.values()}
        by_content = renames([change for change in changes if change.path not in moved])
        counts = Counter(deletion.before for deletion in by_content.values())
        for target, deletion in by_content.items():
            if not (deletion.was_modified and by_path[target].modified):
                moves[target] = deletion.path
                if counts[deletion.before] > 1:
                    self._ambiguous.add(deletion.path)
        return moves

    def _pair_groups[K](
        self, sources: Mapping[K, list[str]], targets: Mapping[K, list[str]]
    ) -> dict[str, str]:
        """Pair paths in sorted order. A group with unequal counts is left out."""
        pairs: dict[str, str] = {}
        for key, paths in targets.items():
            if len(sources.get(key, ())) == len(paths):
                pairs.update(zip(sorted(paths), sorted(sources[key]), strict=True))
                if len(paths) > 1:
                    self._ambiguous.update(sources[key])
        return pairs


def iterate_ancestors(name: str) -> Iterator[str]:
    while name := parent_of(name):
        yield name


def _group_trees(
    entries: Mapping[str, tuple[FileState, int]], tree_ids: dict[Hashable, int]
) -> dict[int, list[str]]:
    """Group the directories in `entries`, which has states and mtimes, by equal contents."""
    children: dict[str, list[Hashable]] = defaultdict(list)
    groups: dict[int, list[str]] = defaultdict(list)
    for path in sorted(entries, reverse=True):
        state, mtime = entries[path]
        key: Hashable = (state, mtime) if state.kind == "file" else state
        if is_folder(state):
            tree = state, frozenset(children.pop(path, ()))
            key = tree_id = tree_ids.setdefault(tree, len(tree_ids))
            groups[tree_id].append(path)
        directory, _, name = path.rpartition("/")
        children[directory].append((name, key))
    return groups


def _get_content(state: FileState | None) -> tuple[str, str] | None:
    return (state.kind, state.digest) if state and state.digest else None
