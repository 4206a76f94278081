"""The families of built-in tools."""

from enum import Flag, auto


class ToolGroup(Flag):
    NONE = 0
    READER = auto()
    WRITER = auto()
    EXEC = auto()
    WEB = auto()
    PARALLEL = auto()
    INTERACTION = auto()
    ALL = READER | WRITER | EXEC | WEB | PARALLEL | INTERACTION

    def __sub__(self, other: ToolGroup) -> ToolGroup:
        return self & ~other
