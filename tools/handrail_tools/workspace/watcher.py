"""Hints that a folder's entries have changed."""

import contextlib
import errno
import logging
import os
import threading
from collections.abc import Callable, Set
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from handrail_tools import system
from handrail_tools.workspace.paths import STAGING_PREFIX

_log = logging.getLogger(__name__)
_WANTED: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
    events.FileModifiedEvent,
    events.EventsLostEvent,
    *[events.DirModifiedEvent] * system.WATCHES_MISS_SUBFOLDERS,
]


class FolderWatcher(events.FileSystemEventHandler):
    """Watches chosen folders but not their subfolders, so a huge project costs nothing.

    `on_change` is called on the watcher's thread. The methods block briefly.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._observer = Observer()
        self._watches: dict[tuple[Path, int], ObservedWatch] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._observer.start()

    def watch(self, folders: Set[Path]) -> bool:
        """Watch exactly these folders from now on. False if the system has no more watches."""
        # With its inode in the key, a folder that was deleted and made again is watched afresh.
        wanted, has_enough = set(), True
        for folder in folders:
            with contextlib.suppress(OSError):
                wanted.add((folder, folder.stat().st_ino))
        with self._lock:
            if self._closed:
                return True
            alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
            for key, watch in list(self._watches.items()):
                if key not in wanted or watch not in alive:
                    with contextlib.suppress(KeyError):
                        self._observer.unschedule(self._watches.pop(key))
            for key in wanted - self._watches.keys():
                try:
                    self._watches[key] = self._observer.schedule(
                        self, str(key[0]), event_filter=_WANTED
                    )
                except OSError as error:
                    _log.warning("cannot watch %s: %s", key[0], error)
                    has_enough &= error.errno not in (errno.ENOSPC, errno.EMFILE)
        return has_enough

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._observer.stop()
        self._observer.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if os.path.basename(os.fsdecode(event.src_path)).startswith(STAGING_PREFIX):
            return
        is_edit = isinstance(event, events.FileModifiedEvent)
        if not is_edit or os.fsdecode(event.src_path).endswith(".gitignore"):
            self._on_change()
