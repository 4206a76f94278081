"""The tags, field names and field order of every stored or printed type are fixed."""

import json
from pathlib import Path

from msgspec import inspect

from handrail import AgentSpec
from handrail.agent.events import Event
from handrail.agent.trajectory import Trajectory
from handrail.store.settings import Settings
from handrail_tools.changes.changeset import ChangeSet
from handrail_tools.changes.recovery import Recovery
from handrail_tools.changes.snapshots import Tree
from handrail_tools.changes.transaction.journal import Journal
from handrail_tools.mcp.catalog import Catalog
from handrail_tools.mcp.config import ServerConfig

EXPECTED_FILE = Path(__file__).with_name("wire_format.json")
ROOT_TYPES = {
    "changeset": ChangeSet,
    "journal": Journal,
    "recovery": Recovery,
    "snapshot": Tree,
    "catalog": Catalog,
    "server": ServerConfig,
    "spec": AgentSpec,
    "settings": Settings,
    "report": Trajectory,
}


def describe_records(location, info):
    """Yield `(location, field names)` for each record in `info`. `?` marks an optional field."""
    match info:
        case inspect.StructType() | inspect.DataclassType():
            tag = getattr(info, "tag", None)
            if issubclass(info.cls, Event) and location:
                return  # A nested event is described at the top level.
            location += f"<{info.tag_field}={tag}>" if tag else ""
            names = " ".join(f.encode_name + ("" if f.required else "?") for f in info.fields)
            yield location, f"[{names}]" if getattr(info, "array_like", False) else names
            for field in info.fields:
                yield from describe_records(f"{location}.{field.encode_name}", field.type)
        case inspect.LiteralType():
            yield location, "|".join(info.values)
        case inspect.UnionType(types) | inspect.TupleType(types):
            for member in types:
                yield from describe_records(location, member)
        case inspect.DictType():
            yield from describe_records(location, info.value_type)
        case inspect.CollectionType():
            yield from describe_records(location, info.item_type)


def describe_wire_format():
    roots = [*ROOT_TYPES.items(), *(("", event_type) for event_type in Event.__subclasses__())]
    return {
        location: names
        for root, root_type in roots
        for location, names in describe_records(root, inspect.type_info(root_type))
    }


def test_wire_format_matches_the_recorded_one():
    """To add an optional field or a type, add it to wire_format.json. Change nothing else there."""
    assert describe_wire_format() == json.loads(EXPECTED_FILE.read_text())


def test_every_event_type_has_a_unique_tag():
    tags = [event_type.__struct_config__.tag for event_type in Event.__subclasses__()]
    assert None not in tags
    assert len(set(tags)) == len(tags)
