"""What git says has changed."""

from pathlib import Path

from handrail_tools.workspace.git import ask_git, git_config

_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", "--", ".")


def changed_paths(root: Path) -> dict[str, str]:
    """For each path in `root`: M if modified, A if added, D if deleted, U if untracked."""
    if (prefix := ask_git(root, "rev-parse", "--show-prefix")) is None:
        return {}
    # To compare a file, git runs its filter. A repository's config may name any program as one,
    # or as an extension of the user's own, such as git-lfs.
    filters = dict(git_config(root, "--get-regexp", r"^filter\."))
    variables = {"GIT_CONFIG_COUNT": str(len(filters))}
    for number, key in enumerate(filters):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": ""}
    entries = (ask_git(root, *_STATUS, variables=variables) or "").split("\0")[:-1]
    return {
        entry[3:].removeprefix(prefix.removesuffix("\n")).rstrip("/"): _letter(entry[:2])
        for entry in entries
    }


def _letter(code: str) -> str:
    return "U" if code == "??" else "D" if "D" in code else "A" if "A" in code else "M"
