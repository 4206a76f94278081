"""The [docker] table of the user's settings."""

from typing import Annotated

from msgspec import Meta, Struct

IMAGE_NAME = r"^\w[\w-]*(?:[.:/@]\w[\w-]*)*$"
LONGEST_TIMEOUT = 86_400


class DockerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    engine: str = ""
    """A context's name or an address. Empty means whatever the docker command would use."""
    image: Annotated[str, Meta(pattern=IMAGE_NAME)] = "python:3.11-alpine"
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)] = 300
    host_network: bool = False
    memory_mb: Annotated[int, Meta(ge=6)] | None = None
    cpus: Annotated[float, Meta(ge=0.01, le=4096)] | None = None
