"""Which directories have gained or lost an entry, from inotify.

The kernel queues an event before the call that caused it returns. So unlike a watcher with a
thread of its own, reading the queue finds every change that has finished.
"""

import contextlib
import weakref
from pathlib import Path

from handrail_tools.search.stamps import has_reliable_directory_times

# The limit is shared with the user's editors and build tools.
_SHARE_OF_WATCH_LIMIT = 0.2


class DirectoryWatcher:
    """Where it cannot watch a directory, the caller must check that directory itself."""

    def __init__(self, roots: list[str]) -> None:
        self.watched: set[str] = set()
        self._paths: dict[int, str] = {}
        self._max_watch_count = 0
        # inotify does not see what another machine does on a network file system.
        is_local = all(has_reliable_directory_times(Path(root)) for root in roots)
        if is_local:
            with contextlib.suppress(OSError):
                limit = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
                import inotify_simple  # It is installed only on Linux.

                self._inotify = inotify_simple.INotify()
                weakref.finalize(self, self._inotify.close)
                self._max_watch_count = int(limit * _SHARE_OF_WATCH_LIMIT)
                self._flags = flags = inotify_simple.flags
                self._mask = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
                self._mask |= flags.ATTRIB | flags.MOVE_SELF | flags.ONLYDIR | flags.DONT_FOLLOW

    def watch(self, path: str) -> None:
        """Call this before reading the directory."""
        self.watched.discard(path)
        if len(self._paths) < self._max_watch_count:
            with contextlib.suppress(OSError):
                descriptor = self._inotify.add_watch(path, self._mask)
                # A renamed directory keeps its descriptor.
                self.watched.discard(self._paths.get(descriptor, ""))
                self._paths[descriptor] = path
                self.watched.add(path)

    def read_changed(self) -> set[str]:
        """Return the watched directories that may have changed since the last call."""
        changed: set[str] = set()
        for event in self._inotify.read(timeout=0) if self._paths else ():
            if event.mask & self._flags.Q_OVERFLOW:
                changed |= self.watched
            elif path := self._paths.get(event.wd):
                changed.add(path)
                if event.mask & self._flags.IGNORED:
                    self.watched.discard(self._paths.pop(event.wd))
        return changed
