"""Prompts, themes and icons."""

from pathlib import Path

FOLDER = Path(__file__).parent


def read_text(name: str) -> str:
    return (FOLDER / name).read_text(encoding="utf-8")
