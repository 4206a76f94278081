"""Pulling an image, with progress and the registry's own errors."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from handrail_tools.contract.words import byte_size
from handrail_tools.docker.client import UnreachableError
from handrail_tools.docker.engine import DockerEngine
from handrail_tools.errors import ToolError

_REPORT_SECONDS = 0.2


async def pull(engine: DockerEngine, image: str, report: Callable[[str], None]) -> None:
    def watch(items: Iterator[dict[str, Any]]) -> None:
        layers: dict[str, tuple[int, int]] = {}
        reported = 0.0
        for item in items:
            if error := item.get("error") or item.get("errorDetail", {}).get("message"):
                raise ToolError(error)
            layer, detail = item.get("id", ""), item.get("progressDetail") or {}
            if item.get("status") == "Downloading":
                layers[layer] = detail.get("current", 0), max(detail.get("total", 0), 0)
            elif layer in layers:
                layers[layer] = layers[layer][1], layers[layer][1]
            if layers and time.monotonic() > reported + _REPORT_SECONDS:
                reported = time.monotonic()
                done, total = map(sum, zip(*layers.values(), strict=True))
                stage = f"{byte_size(done)} of {byte_size(total)}" if done < total else "unpacking"
                report(f"Pulling {image}: {stage}")

    report(f"Pulling {image}")
    try:
        await engine.follow(lambda: engine.client.pull(image, stream=True, decode=True), watch)
    except UnreachableError:
        raise
    except ToolError as error:
        cause = str(error).removeprefix("Container failed: ")
        raise ToolError(f"Could not pull {image}: {cause}") from error
