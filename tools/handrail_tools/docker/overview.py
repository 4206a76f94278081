"""What the user is shown of Docker, and what they can do about it."""

from dataclasses import dataclass
from pathlib import Path

from handrail_tools.errors import ToolError
lazy from handrail_tools.docker.owners import OURS, PROJECT
lazy from handrail_tools.docker.service import Docker, DockerAccess
lazy from handrail_tools.docker.volume import remove_volume


@dataclass(frozen=True)
class ContainerFacts:
    name: str
    image: str
    project: Path
    command: str
    """Empty for the helper that copies files."""


@dataclass(frozen=True)
class VolumeFacts:
    name: str
    project: Path | None
    """None for the copy of the user's skills."""


@dataclass(frozen=True)
class Overview:
    title: str = ""
    address: str = ""
    problem: str = ""
    volumes: tuple[VolumeFacts, ...] = ()


async def overview(access: DockerAccess) -> Overview:
    try:
        engine = (await access.site()).engine
        ours = {"label": f"{OURS}={engine.installation}"}
        found = (await engine.ask(lambda: engine.client.volumes(ours)))["Volumes"] or ()
    except ToolError as error:
        return Overview(problem=str(error))
    volumes = (
        VolumeFacts(each["Name"], Path(place) if (place := each["Labels"].get(PROJECT)) else None)
        for each in sorted(found, key=lambda each: each["Name"])
    )
    return Overview(engine.client.title, engine.client.address.url, "", tuple(volumes))


def running_containers(docker: Docker) -> list[ContainerFacts]:
    return [
        ContainerFacts(each.name, each.image, each.project, each.command)
        for site in docker.sites.values()
        for each in reversed(site.engine.containers)
        if each.removed is None
    ]


def stop_container(docker: Docker, name: str) -> None:
    for site in docker.sites.values():
        for container in site.engine.containers:
            if container.name == name and not container.stopped.done():
                container.stopped.set_result(None)


async def clear_volume(access: DockerAccess, volume: VolumeFacts) -> None:
    site = await access.site()
    if volume.project is not None:
        await site.volume(volume.project).clear()
    await site.engine.call(lambda: remove_volume(site.engine, volume.name))
