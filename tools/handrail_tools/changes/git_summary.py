"""What the changes to one `.git` folder mean, in git's terms."""

import re
from collections.abc import Iterator, Sequence

from handrail_tools.changes.blobs import BlobStore
from handrail_tools.changes.changeset import FileChange, FileState
from handrail_tools.changes.git_state import REF_NOUNS, is_object, split_git, split_submodule
from handrail_tools.contract.words import counted

_NAMED_REF = re.compile(r"refs/(heads|tags|remotes)/(.+)")
_COMMIT = re.compile(r"commit( \((initial|merge)\))?: ")


class GitSummary:
    def __init__(
        self,
        changes: Sequence[FileChange],
        blobs: BlobStore,
        refs: tuple[dict[str, str], dict[str, str]] | None = None,
    ) -> None:
        """`changes` includes the guards, since a ref may be in its own file or in packed-refs.

        `refs` has git's own listing from before and after, which is needed for a reftable.
        """
        self._listed_refs = refs or ({}, {})
        self._blobs = blobs
        self._files = {split_submodule(split_git(c.path)[1])[1]: c for c in changes}
        self.commits: list[tuple[bool, str]] = []
        """Whether each is added, and its subject."""
        self.phrases = list(self._describe()) or [self._fallback()]

    def _describe(self) -> Iterator[str]:
        if (whole := self._files.get("")) and not (whole.before and whole.after):
            yield "a new repository" if whole.after else "the repository and all of its history go"
            return
        old = self._listed_refs[0] | self._refs(after=False)
        new = self._listed_refs[1] | self._refs(after=True)
        # Deletions first, since only so many phrases are shown.
        for ref in sorted(old.keys() | new.keys(), key=lambda ref: (ref in new, ref)):
            if old.get(ref) == new.get(ref):
                continue
            if named := _NAMED_REF.fullmatch(ref):
                yield self._ref(ref, REF_NOUNS[named[1]], named[2], ref in old, ref in new)
            elif ref == "refs/stash":
                yield "the stash changes" if ref in new else "the stash is emptied"
        for name, change in self._files.items():
            if change.before != change.after and re.fullmatch(r"(worktrees/[^/]+/)?HEAD", name):
                place = self._text(change.after).strip()
                place = place[16:] if place.startswith("ref: refs/heads/") else place[:8]
                if change.before and change.after:
                    yield f"HEAD moves to {place}"
                else:
                    yield f"a worktree is {'added' if change.after else 'removed'}"
        if gone := sum(is_object(name) and not c.after for name, c in self._files.items()):
            yield f"{counted(gone, 'object file')} removed"

    def _fallback(self) -> str:
        staged = any(n.endswith("index") and c.before != c.after for n, c in self._files.items())
        return "what is staged changes" if staged else "git's own records change"

    def _refs(self, *, after: bool) -> dict[str, str]:
        states = {name: c.after if after else c.before for name, c in self._files.items()}
        packed = re.findall(r"^(\w+) (refs/.+)$", self._text(states.get("packed-refs")), re.M)
        loose = {n: self._text(s).strip() for n, s in states.items() if n.startswith("refs/")}
        return {name: value for value, name in packed} | {n: v for n, v in loose.items() if v}

    def _ref(self, ref: str, noun: str, name: str, existed: bool, exists: bool) -> str:
        if not exists:
            return f"{noun} {name} is deleted"
        log = self._files.get(f"logs/{ref}")
        old, new = (self._text(log.before), self._text(log.after)) if log else ("", "")
        forward = new.startswith(old)
        entries = new[len(old) :] if forward else old[len(new) :] if old.startswith(new) else ""
        reasons = [line.partition("\t")[2] for line in entries.splitlines()]
        subjects = [_COMMIT.sub("", reason) for reason in reasons if _COMMIT.match(reason)]
        others = [r for r in reasons if not _COMMIT.match(r) and not r.startswith("branch: ")]
        self.commits += ((forward, subject) for subject in subjects)
        if not existed:
            with_commits = f" with {counted(len(subjects), 'commit')}" if subjects else ""
            return f"new {noun} {name}{with_commits}"
        if others or not subjects:
            cause = re.split(r"[ :]", others[-1])[0] if others and forward else ""
            return f"{name} moves{'' if forward else ' back'}{f' by {cause}' if cause else ''}"
        if forward:
            return f"{counted(len(subjects), 'new commit')} on {name}"
        return f"{counted(len(subjects), 'commit')} taken off {name}"

    def _text(self, state: FileState | None) -> str:
        is_file = state is not None and state.kind == "file"
        return self._blobs.get(state.digest).decode(errors="replace") if state and is_file else ""
