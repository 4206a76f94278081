"""The SQLite file: every conversation's events, and what is remembered about each project."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

lazy from filelock import FileLock

from handrail.errors import SetupError

# Entry N takes the file from format N to N + 1. Add to the list; never change an entry.
_MIGRATIONS = [
    """
    CREATE TABLE conversations (
        id TEXT PRIMARY KEY, project BLOB NOT NULL, title TEXT NOT NULL, updated REAL NOT NULL
    );
    CREATE INDEX conversations_by_project ON conversations (project, updated);
    CREATE TABLE events (
        conversation TEXT NOT NULL REFERENCES conversations, position INTEGER NOT NULL,
        time REAL NOT NULL, data BLOB NOT NULL, PRIMARY KEY (conversation, position)
    );
    CREATE TABLE projects (path BLOB PRIMARY KEY, opened REAL NOT NULL);
    CREATE TABLE drafts (project BLOB NOT NULL, conversation TEXT NOT NULL, text BLOB NOT NULL);
    CREATE TABLE secrets_shown (project BLOB PRIMARY KEY, shown INTEGER NOT NULL);
    CREATE TABLE allowed (project BLOB NOT NULL, rule TEXT NOT NULL, PRIMARY KEY (project, rule));
    """,
    """
    CREATE TABLE trusted (project BLOB PRIMARY KEY, digest TEXT NOT NULL);
    CREATE TABLE disabled (
        project BLOB NOT NULL, server BLOB NOT NULL, off INTEGER NOT NULL,
        PRIMARY KEY (project, server)
    );
    CREATE TABLE tool_names (name TEXT PRIMARY KEY);
    """,
    """
    ALTER TABLE conversations ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE drafts ADD COLUMN model TEXT NOT NULL DEFAULT '';
    ALTER TABLE drafts ADD COLUMN effort TEXT;
    UPDATE drafts SET conversation = lower(hex(randomblob(6))) WHERE conversation = '';
    """,
]
_DAMAGED = "Move it aside to start afresh; sqlite3's .recover can copy out what is whole"


class StoreError(SetupError):
    pass


@dataclass(frozen=True)
class Summary:
    id: str
    project: Path
    title: str
    updated: float
    pinned: bool = False


class Draft(NamedTuple):
    text: str = ""
    model: str = ""
    """If the user has picked one for it."""
    effort: str | None = None


class Database:
    """For use on the thread that made it. A write survives the process being killed."""

    def __init__(self, file: Path, *, in_memory: bool = False) -> None:
        self._file = file
        try:
            self._connection = sqlite3.connect(":memory:" if in_memory else file, timeout=10)
        except sqlite3.Error as error:
            raise self._explain(error) from error
        try:
            with FileLock(file.with_suffix(".lock")), self._transaction():
                self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection.close()

    def check(self) -> None:
        """Raises StoreError unless all of it can be read, and it can be written."""
        with self._transaction() as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise StoreError(f"{self._file} is damaged. {_DAMAGED}.")
            connection.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")

    def append(self, about: Summary, position: int, events: Sequence[bytes]) -> None:
        """Add events together or not at all. The first of them creates the conversation."""
        with self._transaction() as connection:
            if not position:
                row = about.id, bytes(about.project), about.title, about.updated
                connection.execute(
                    "INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?, 0)", row
                )
            touch = "UPDATE conversations SET updated = ? WHERE id = ?"
            if not connection.execute(touch, (about.updated, about.id)).rowcount:
                raise StoreError("This conversation has been deleted. Start a new one.")
            connection.executemany(
                "INSERT INTO events VALUES (?, ?, ?, ?)",
                [(about.id, at, about.updated, data) for at, data in enumerate(events, position)],
            )

    def events(self, conversation: str, start: int = 0) -> list[tuple[float, bytes]]:
        """Each with the time when it was stored."""
        query = (
            "SELECT time, data FROM events WHERE conversation = ? AND position >= ?"
            " ORDER BY position"
        )
        with self._transaction() as connection:
            return connection.execute(query, (conversation, start)).fetchall()

    def events_of_type(self, conversation: str, kind: str) -> list[bytes]:
        """Newest first."""
        query = (
            "SELECT data FROM events WHERE conversation = ?1 AND substr(data, 1, length(?2)) = ?2"
            " ORDER BY position DESC"
        )
        with self._transaction() as connection:
            start = f'{{"type":"{kind}"'.encode()
            return [data for (data,) in connection.execute(query, (conversation, start))]

    def conversations(self, project: Path | None) -> list[Summary]:
        """Newest first. None means those of every project."""
        if project is None:
            return self._summaries("TRUE ORDER BY updated DESC")
        return self._summaries("project = ? ORDER BY updated DESC", bytes(project))

    def rename(self, conversation: str, title: str) -> None:
        self._change("UPDATE conversations SET title = ? WHERE id = ?", title, conversation)

    def pin(self, conversation: str, pinned: bool) -> None:
        self._change("UPDATE conversations SET pinned = ? WHERE id = ?", pinned, conversation)

    def delete(self, conversation: str) -> None:
        with self._transaction() as connection:
            connection.execute("PRAGMA secure_delete = ON")
            for table in (
                "events WHERE conversation",
                "drafts WHERE conversation",
                "conversations WHERE id",
            ):
                connection.execute(f"DELETE FROM {table} = ?", [conversation])
        self._change("PRAGMA wal_checkpoint(TRUNCATE)")

    def mentions(self, word: str) -> bool:
        """Whether any event or draft holds it."""
        query = (
            "SELECT 1 FROM drafts WHERE instr(text, ?1)"
            " UNION ALL SELECT 1 FROM events WHERE instr(data, ?1) LIMIT 1"
        )
        with self._transaction() as connection:
            return connection.execute(query, [word.encode()]).fetchone() is not None

    def forget_project(self, project: Path) -> None:
        """All that is remembered of it, but for its conversations."""
        self._change("DELETE FROM projects WHERE path = ?", bytes(project))
        for table in ("drafts", "secrets_shown", "allowed", "trusted", "disabled"):
            self._change(f"DELETE FROM {table} WHERE project = ?", bytes(project))

    def conversation(self, conversation: str) -> Summary | None:
        return next(iter(self._summaries("id = ?", conversation)), None)

    def note_opened(self, project: Path) -> None:
        self._change("REPLACE INTO projects VALUES (?, ?)", bytes(project), time.time())

    def recent_projects(self) -> list[Path]:
        with self._transaction() as connection:
            rows = connection.execute("SELECT path FROM projects ORDER BY opened DESC LIMIT 8")
            return [Path(os.fsdecode(path)) for (path,) in rows]

    def keep_draft(self, project: Path, conversation: str, draft: Draft) -> None:
        with self._transaction() as connection:
            connection.execute("DELETE FROM drafts WHERE conversation = ?", [conversation])
            if draft != Draft():
                row = bytes(project), conversation, draft.text.encode(errors="replace"), *draft[1:]
                connection.execute("INSERT INTO drafts VALUES (?, ?, ?, ?, ?)", row)

    def draft(self, conversation: str) -> Draft:
        with self._transaction() as connection:
            query = "SELECT text, model, effort FROM drafts WHERE conversation = ?"
            rows = connection.execute(query, [conversation]).fetchall()
        return Draft("\n".join(row[0].decode() for row in rows), *(rows[0][1:] if rows else ()))

    def unsent(self, project: Path) -> list[str]:
        """The ids of conversations that have a draft and nothing else, newest first."""
        query = (
            "SELECT conversation FROM drafts WHERE project = ? AND length(text)"
            " AND conversation NOT IN (SELECT id FROM conversations) ORDER BY rowid DESC"
        )
        with self._transaction() as connection:
            return [each for (each,) in connection.execute(query, [bytes(project)])]

    def shows_secrets(self, project: Path) -> bool | None:
        """Whether rehearsals may see the project's secrets files. None until the user has said."""
        with self._transaction() as connection:
            query = "SELECT shown FROM secrets_shown WHERE project = ?"
            return next(
                (bool(shown) for (shown,) in connection.execute(query, [bytes(project)])), None
            )

    def set_shows_secrets(self, project: Path, shown: bool) -> None:
        self._change("REPLACE INTO secrets_shown VALUES (?, ?)", bytes(project), shown)

    def allowed_rules(self, project: Path) -> list[str]:
        with self._transaction() as connection:
            rows = connection.execute(
                "SELECT rule FROM allowed WHERE project = ?", [bytes(project)]
            )
            return [rule for (rule,) in rows]

    def all_allowed_rules(self) -> list[tuple[Path, str]]:
        with self._transaction() as connection:
            rows = connection.execute("SELECT project, rule FROM allowed ORDER BY 1, 2")
            return [(Path(os.fsdecode(path)), rule) for path, rule in rows]

    def allow(self, project: Path, rules: Sequence[str]) -> None:
        with self._transaction() as connection:
            rows = [(bytes(project), rule) for rule in rules]
            connection.executemany("INSERT OR IGNORE INTO allowed VALUES (?, ?)", rows)

    def forget_rule(self, project: Path, rule: str) -> None:
        self._change("DELETE FROM allowed WHERE project = ? AND rule = ?", bytes(project), rule)

    def trusted(self, project: Path) -> str | None:
        """The digest of the project's tool files when the user last trusted them."""
        with self._transaction() as connection:
            query = "SELECT digest FROM trusted WHERE project = ?"
            return next((digest for (digest,) in connection.execute(query, [bytes(project)])), None)

    def trusted_projects(self) -> list[Path]:
        with self._transaction() as connection:
            rows = connection.execute("SELECT project FROM trusted WHERE digest != '' ORDER BY 1")
            return [Path(os.fsdecode(path)) for (path,) in rows]

    def set_trusted(self, project: Path, digest: str) -> None:
        self._change("REPLACE INTO trusted VALUES (?, ?)", bytes(project), digest)

    def disabled(self, project: Path) -> dict[str, bool]:
        """For each of the project's own servers that the user has switched, whether it is off."""
        with self._transaction() as connection:
            query = "SELECT server, off FROM disabled WHERE project = ?"
            rows = connection.execute(query, [bytes(project)])
            return {os.fsdecode(server): bool(off) for server, off in rows}

    def set_disabled(self, project: Path, server: str, off: bool) -> None:
        self._change(
            "REPLACE INTO disabled VALUES (?, ?, ?)", bytes(project), os.fsencode(server), off
        )

    def tool_names(self, adding: Sequence[str]) -> list[str]:
        with self._transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO tool_names VALUES (?)", zip(adding))
            return [name for (name,) in connection.execute("SELECT name FROM tool_names")]

    def _change(self, statement: str, *values: object) -> None:
        with self._transaction() as connection:
            connection.execute(statement, values)

    def _summaries(self, condition: str, *values: str | bytes) -> list[Summary]:
        query = f"SELECT id, project, title, updated, pinned FROM conversations WHERE {condition}"
        with self._transaction() as connection:
            return [
                Summary(conversation, Path(os.fsdecode(project)), title, updated, bool(pinned))
                for conversation, project, title, updated, pinned in connection.execute(
                    query, values
                )
            ]

    def _migrate(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            raise StoreError(f"{self._file} is from a newer Handrail. Upgrade to open it.")
        self._connection.execute("PRAGMA journal_mode = WAL")
        self._connection.execute("PRAGMA synchronous = NORMAL")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._connection.executescript(f"BEGIN; {script} PRAGMA user_version={number}; COMMIT;")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection:
                yield self._connection
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error) -> StoreError:
        steps = {
            "SQLITE_CORRUPT": _DAMAGED,
            "SQLITE_NOTADB": _DAMAGED,
            "SQLITE_FULL": "Make room on its disk, then try again",
            "SQLITE_BUSY": "Close the program that is holding it",
        }
        name = getattr(error, "sqlite_errorname", "")
        step = steps.get(name, "Check that its disk has room, and that you may write there")
        return StoreError(f"Cannot use {self._file}: {error}. {step}.")
