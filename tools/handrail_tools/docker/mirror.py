"""Keeping a volume equal to the project, by sending differences. Everything blocks.

A pair records a path's stamp on each side at a moment when the two were equal. Whatever no longer
fits its pair is copied again, so a crash or a lost record costs time and nothing else.
"""

import contextlib
import os
import re
import secrets
import stat
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from handrail_tools.changes.changeset import FileState, parent_of, state_of
from handrail_tools.changes.outputs import is_cache, tool_cache_of
from handrail_tools.contract.words import byte_size, counted
from handrail_tools.docker.helper import Helper, Listing
from handrail_tools.docker.host import HostFiles
from handrail_tools.workspace.ignore import IgnoreRules
from handrail_tools.workspace.paths import is_secret

_RECORD = tuple[list[str], set[str], list[tuple[bytes, tuple[int, ...], bytes]]]
_WORTH_SKIPPING = 100
_MOST_SKIPPED = 50
_WORTH_REPORTING = 500
_PLAIN_NAME = re.compile(r"[\w./@+ -]+")
_RULES_LIMIT = 1 << 20


@dataclass
class Survey:
    """The volume, with what the project lacks sorted into two kinds."""

    listing: Listing
    kept: dict[str, str] = field(default_factory=dict)
    """Ignored output, each path with the topmost ignored one at or above it."""
    extra: list[str] = field(default_factory=list)


class Mirror:
    """Use it only under the volume's lock."""

    def __init__(self, helper: Helper, record: Path) -> None:
        self.helper = helper
        self.pairs: dict[str, tuple[tuple[int, ...], bytes]] = {}
        self.proposed: dict[str, tuple[FileState, bytes]] = {}
        """What a command left, which need not be sent back if it has landed."""
        self.synced: Survey | None = None
        self._record = record
        self._visit = ""
        self._listing: Listing | None = None
        """Set while nothing can have changed the volume since it was made."""
        self._unopened: list[str] = []
        """Large ignored folders, whose contents are not listed."""
        self._virtualenvs: set[str] = set()
        """They hold the container's paths, so they count as ignored."""
        self._ignore_files: dict[tuple[str, bytes], str] = {}

    def sync(self, host: HostFiles, report: Callable[[str], None]) -> None:
        self._arrive()
        listing, self._listing = self._listing, None
        listing = listing or self.helper.list_files(self._unopened)
        changed = self._adopt_landed(host, listing)
        # Removing an ignore file can make more of what is there unwanted.
        while True:
            missing = self._missing(host, listing)
            survey = self.survey(host, listing)
            if not (missing or survey.extra):
                break
            listing, changed = self._send(host, survey, missing, report), True
            if listing.stamps == survey.listing.stamps:
                break
        if changed or len(self.pairs) != len(host.stamps):
            self.pairs = {name: pair for name, pair in self.pairs.items() if name in host.stamps}
            self._save()
        self.synced = survey

    def after_command(self, host: HostFiles) -> Survey:
        survey = self.survey(host, as_left=True)
        self._listing = survey.listing
        return survey

    def reset(self, host: HostFiles) -> list[str]:
        """Take back the last command. Gives the ignored output that went because it was touched."""
        assert self.synced is not None
        self._listing, self._unopened = None, []
        self.proposed.clear()
        survey, since = self.survey(host), self.synced.listing.time
        earlier, stamps = self.synced.kept, survey.listing.stamps
        touched = {name for name in survey.kept if stamps[name].changed > since}
        # What moved along with its folder has its old time.
        touched |= set(survey.kept.values()) - earlier.keys()
        # Half of a node_modules is worse than none, but a cache in it can go alone.
        touched -= {parent_of(cache) for cache in map(tool_cache_of, touched) if cache}
        going = {tool_cache_of(name) or survey.kept[name] for name in touched}
        self.helper.remove(sorted(going))
        self.sync(host, lambda _: None)
        gone = going | (set(earlier.values()) - self.synced.listing.stamps.keys())
        return sorted(name for name in gone if not tool_cache_of(name))

    def survey(
        self, host: HostFiles, listing: Listing | None = None, *, as_left: bool = False
    ) -> Survey:
        """`as_left` judges by the ignore files that would land, and by those alone."""
        listing = listing or self.helper.list_files(self._unopened)
        self._virtualenvs = {
            *(name for name in self._virtualenvs if name in self._unopened),
            *(parent_of(name) for name in listing.stamps if name.endswith("/pyvenv.cfg")),
        }
        survey = self._sort_by([host.rules], host, listing)
        if rules := self._own_rules(host, survey):
            survey = self._sort_by([rules] if as_left else [host.rules, rules], host, listing)
        there = [name for name in self._unopened if name in listing.stamps]
        if any(name not in survey.kept for name in there):
            self._unopened = []
            return self.survey(host, as_left=as_left)
        sizes = Counter(survey.kept.values()).most_common(_MOST_SKIPPED)
        large = [
            top for top, size in sizes if size > _WORTH_SKIPPING and _PLAIN_NAME.fullmatch(top)
        ]
        self._unopened = [*dict.fromkeys(there + large)][:_MOST_SKIPPED]
        return survey

    def _own_rules(self, host: HostFiles, survey: Survey) -> IgnoreRules | None:
        """The rules with the ignore files that a command has written, if it has written any."""
        stamps, known, root = survey.listing.stamps, self._ignore_files, host.workspace.root
        own = [
            name
            for name, stamp in stamps.items()
            if name.endswith(".gitignore") and name not in survey.kept
            if stat.S_ISREG(stamp.mode) and stamp.size < _RULES_LIMIT
            if name not in self.pairs or self.pairs[name][1] != stamp
        ]
        unread = [name for name in own if (name, stamps[name]) not in known]
        texts = self.helper.fetch(unread, lambda file: file.read().decode("utf-8-sig", "replace"))
        known |= {(name, stamps[name]): text for name, text in texts.items()}
        written = {root / name: known[name, stamps[name]] for name in own}
        return IgnoreRules(root, written) if written else None

    def _sort_by(self, rules: list[IgnoreRules], host: HostFiles, listing: Listing) -> Survey:
        survey, root = Survey(listing), host.workspace.root
        for name, stamp in listing.stamps.items():
            if name in host.stamps:
                continue
            if top := survey.kept.get(parent_of(name)):
                survey.kept[name] = top
            elif name in self.pairs or name in host.hidden or _speaks_for_the_project(name, host):
                survey.extra.append(name)
            elif (
                is_cache(name)
                or name in self._virtualenvs
                or any(each.ignores(root / name, is_folder=stamp.is_folder) for each in rules)
            ):
                survey.kept[name] = name
            else:
                survey.extra.append(name)
        # A folder that a command made only to hold ignored output belongs with that output.
        holders = _folders_above(set(survey.kept.values())) - self.pairs.keys()
        holders -= _folders_above({name for name in survey.extra if name not in holders})
        survey.extra = [name for name in survey.extra if name not in holders]
        return survey

    def _missing(self, host: HostFiles, listing: Listing) -> list[str]:
        pairs, there = self.pairs, listing.stamps
        names = [
            name
            for name, stamp in host.stamps.items()
            if name not in there or pairs.get(name) != (stamp.essence, there[name].essence)
        ]
        return host.readable(names)

    def _send(
        self, host: HostFiles, survey: Survey, missing: list[str], report: Callable[[str], None]
    ) -> Listing:
        extra = set(survey.extra)
        # One that holds ignored output stays, unless the project had it and has let it go.
        spared = _folders_above(set(survey.kept.values())) - self.pairs.keys()
        going = extra - spared
        self.helper.remove([name for name in going if parent_of(name) not in going])
        files = [name for name in missing if stat.S_ISREG(host.stamps[name].mode)]
        if missing:
            size = sum(host.stamps[name].size for name in files)
            if len(files) + (size >> 14) > _WORTH_REPORTING:
                report(f"Copying {counted(len(files), 'file')} ({byte_size(size)}) to the volume")
            if secret := [name for name in files if is_secret(name)]:
                # Unless it is on record first, a stopped copy would leave it for ignored output.
                self.pairs |= dict.fromkeys(secret, ((), b""))
                self._save()
            host.wait_for_the_clock(missing)
            self.helper.upload((host.path(name), name) for name in missing)
        there = survey.listing.stamps
        listing = self.helper.renew(files if there else [])
        only_edits = files == missing and not extra and bool(there)
        if only_edits and not any(there[name].is_folder for name in files if name in there):
            listing = Listing(there | listing.stamps, listing.time)
        else:
            listing = self.helper.list_files(self._unopened)
        if b".000000000" in listing.time:
            time.sleep(1)  # This stat shows whole seconds, which could hide a quick change.
        for name in extra:
            self.pairs.pop(name, None)
        for name in missing:
            if stamp := listing.stamps.get(name):
                self.pairs[name] = host.stamps[name].essence, stamp.essence
        return listing

    def _adopt_landed(self, host: HostFiles, listing: Listing) -> bool:
        proposed, self.proposed = self.proposed, {}
        names = [
            name
            for name, (_, stamp) in proposed.items()
            if name in host.stamps and listing.stamps.get(name) == stamp
        ]
        if names:
            host.wait_for_the_clock(names)
        for name in names:
            with contextlib.suppress(OSError):
                if state_of(host.path(name)) == proposed[name][0]:
                    self.pairs[name] = host.stamps[name].essence, listing.stamps[name].essence
        return bool(names)

    def _arrive(self) -> None:
        """Sign the visitors' book, and start from the record if somebody else signed it last."""
        book = self._record.with_name("volume.visit")
        if not (self._visit and book.exists() and book.read_text() == self._visit):
            self._listing = None
            self._load()
            self._visit = secrets.token_hex(8)
            book.write_text(self._visit)

    def _load(self) -> None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            record = msgspec.msgpack.decode(self._record.read_bytes(), type=_RECORD)
            self._unopened, self._virtualenvs, rows = record
            self.pairs = {os.fsdecode(name): (ours, theirs) for name, ours, theirs in rows}

    def _save(self) -> None:
        rows = [(os.fsencode(n), tuple(ours), bytes(it)) for n, (ours, it) in self.pairs.items()]
        temporary = self._record.with_suffix(f".{self._visit}")
        temporary.write_bytes(
            msgspec.msgpack.encode((self._unopened, self._virtualenvs & set(self._unopened), rows))
        )
        temporary.replace(self._record)


def _speaks_for_the_project(name: str, host: HostFiles) -> bool:
    """Such an ignore file may not hide itself, or it would hide later work unseen."""
    folder, _, base = name.rpartition("/")
    return (
        base == ".gitignore"
        and (not folder or folder in host.stamps)
        and not host.rules.ignores(host.workspace.root / name, is_folder=False)
    )


def _folders_above(names: set[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        while (name := parent_of(name)) and name not in folders:
            folders.add(name)
    return folders
