"""Token counts, and the Messages API's rules for what is read from the cache."""

import hashlib
import json

LOOKBACK = 20
SHORTEST_PREFIX = 1024


def unmarked(block):
    return {name: value for name, value in block.items() if name != "cache_control"}


def tokens_in(value):
    return len(json.dumps(value, ensure_ascii=False)) // 4 + 1


class PromptCache:
    def __init__(self):
        self.written = set()

    def use(self, request):
        """The request's usage. Only a prefix that ended at a breakpoint can be read later."""
        prefixes, breakpoints = [], []
        digest, total = hashlib.sha256(request["model"].encode()), 0
        for place, block in _positions(request):
            if "cache_control" in block:
                breakpoints.append(len(prefixes))
            digest.update(json.dumps([place, unmarked(block)]).encode())
            total += 1600 if block.get("type") == "image" else tokens_in(unmarked(block))
            prefixes.append((digest.hexdigest(), total))
        if "cache_control" in request:
            breakpoints.append(len(prefixes) - 1)
        near = (p for at in breakpoints for p in prefixes[max(at - LOOKBACK + 1, 0) : at + 1])
        read = max((size for key, size in near if key in self.written), default=0)
        marked = [prefixes[at] for at in breakpoints if prefixes[at][1] >= SHORTEST_PREFIX]
        self.written.update(key for key, _ in marked)
        cached = max([read, *(size for _, size in marked)])
        return {
            "input_tokens": total - cached,
            "cache_creation_input_tokens": cached - read,
            "cache_read_input_tokens": read,
        }


def _positions(request):
    yield from (("tools", tool) for tool in request.get("tools", ()))
    yield from (("system", block) for block in request.get("system", ()))
    options = request.get("thinking"), request.get("output_config")
    for message in request["messages"]:
        yield from (([message["role"], options], block) for block in message["content"])
