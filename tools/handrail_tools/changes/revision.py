"""The part of proposed edits that the user accepts, by file and by hunk, or rewrites."""

from handrail_tools.changes.changeset import ChangeSet, FileChange, FileState, is_folder
from handrail_tools.changes.diff import texts_of
from handrail_tools.changes.review import Item, Review
from handrail_tools.errors import ToolError
from handrail_tools.workspace.lines import differences
from handrail_tools.workspace.text import GuessedEncodingError


class Revision:
    """Files are named by path. The methods that give or take text read blobs."""

    def __init__(self, review: Review) -> None:
        self._review = review
        self.rejected_files: set[str] = set()
        self.rejected_hunks: dict[str, set[int]] = {item.diff.path: set() for item in review.items}

    def text(self, item: Item) -> str:
        """The file as it would be, with the hunks that are accepted."""
        _, new = texts_of(self._accepted(item), self._review.blobs)
        return new.view if new else ""

    def rewrite(self, item: Item, text: str) -> None:
        """Raises ToolError if `text` cannot be encoded, or its bytes would depend on a guess."""
        change = self._accepted(item)
        _, new = texts_of(change, self._review.blobs)
        if new is None:
            raise ToolError("This file cannot be edited as text.")
        try:
            data = new.replace([(0, len(new.view))], text)
        except GuessedEncodingError as error:
            raise ToolError(f"{error} Make this change in your own editor.") from None
        item.changes = [self._holding(change, data)]
        item.load(self._review.blobs)
        self.rejected_hunks[item.diff.path].clear()

    def result(self) -> ChangeSet:
        items = (item for item in self._review.items if item.diff.path not in self.rejected_files)
        files = [c for item in items for c in self._changes_of(item) if c.before != c.after]
        listed = {change.path for change in files}
        folders = [
            change
            for change in self._review.changes.real
            if is_folder(change.after) and change.path not in listed
            if any(name.startswith(change.path + "/") for name in listed)
        ]
        return ChangeSet((*folders, *files))

    def _changes_of(self, item: Item) -> list[FileChange]:
        return [self._accepted(item)] if len(item.changes) == 1 else list(item.changes)

    def _accepted(self, item: Item) -> FileChange:
        change, rejected = item.changes[0], self.rejected_hunks[item.diff.path]
        old, new = texts_of(change, self._review.blobs) if rejected else (None, None)
        if old is None or new is None:
            return change
        (_, *old_pieces), (mark, *pieces) = old.pieces(), new.pieces()
        hunks = list(enumerate(differences(old.lines(), new.lines())))
        for number, (a, b, c, d) in reversed(hunks):
            if number in rejected:
                pieces[c:d] = old_pieces[a:b]
        return self._holding(change, mark + b"".join(pieces))

    def _holding(self, change: FileChange, data: bytes) -> FileChange:
        assert change.after is not None
        after = FileState("file", self._review.blobs.put(data), change.after.mode)
        return FileChange(change.path, change.before, after)
