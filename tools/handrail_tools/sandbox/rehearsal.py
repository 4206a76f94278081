"""How a command ended, in the sandbox or a container, and what the model is told of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.contract.results import ToolResult, failure
from handrail_tools.contract.words import listed
from handrail_tools.errors import HiddenSecretError, ToolError
from handrail_tools.shell.process import Exit


@dataclass(frozen=True)
class Rehearsal:
    ending: Exit
    changes: ChangeSet
    hidden: tuple[str, ...]
    """The secrets files that were absent."""
    obstacle: ToolError | None = None
    """Why nothing can land."""
    notes: Sequence[str] = ()
    outdated: tuple[str, ...] = ()
    """The secrets files that it saw as they were last committed."""

    def result(self, line: str, output: str, timeout: float, hints: Sequence[str]) -> ToolResult:
        notes = []
        if self.ending.code is None:
            notes.append("None of its changes landed.")
        if self.obstacle is not None:
            notes.append(f"None of its changes landed. {self.obstacle}")
        if self.hidden:
            notes.append(f"Secrets files were absent from the rehearsal: {listed(self.hidden)}.")
        if self.outdated:
            notes.append(
                "The rehearsal saw these secrets files as last committed, without their "
                f"uncommitted changes: {listed(self.outdated)}."
            )
        withheld = self.hidden + self.outdated
        result = command_result(output, self.ending, timeout, [*notes, *self.notes, *hints])
        named = any(Path(name).name in line + output for name in withheld)
        missed = isinstance(self.obstacle, HiddenSecretError) or (self.ending.code != 0 and named)
        return msgspec.structs.replace(
            result,
            is_error=result.is_error or self.obstacle is not None,
            summary="not landed" if self.obstacle else f"rehearsed · {result.summary}",
            changes=self.changes if self.changes.changes else None,
            missed_secrets=withheld if missed else (),
        )


def command_result(output: str, ending: Exit, timeout: float, notes: Sequence[str]) -> ToolResult:
    lines = [output] if (output := output.rstrip("\n")) else []
    lines += [f"[{note}]" for note in notes]
    if ending.code is None:
        advice = f"Timeout after {timeout:g} s, so the command was ended. Raise timeout if needed."
        return failure("\n".join([advice, *lines]), "timed out")
    if ending.code:
        lines.append(f"Exit code: {ending.code}")
    summary = "out of memory" if ending.out_of_memory else f"exit {ending.code}"
    return ToolResult("\n".join(lines) or "(no output)", is_error=ending.code != 0, summary=summary)
