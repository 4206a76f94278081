"""A scripted model on loopback, which speaks both APIs and is as strict as the real ones."""

import contextlib
import itertools
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.api_rules import RefusedError, check_request, sign
from tests.support.fake_chat import check_chat_request, chunks_of
from tests.support.prompt_cache import PromptCache, tokens_in

KEY = "sk-test-0123456789abcdef"


def call(name, /, **arguments):
    return {"type": "tool_use", "name": name, "raw": json.dumps(arguments)}


def raw_call(name, raw, **fields):
    return {"type": "tool_use", "name": name, "raw": raw, **fields}


def thinking(text):
    return {"type": "thinking", "thinking": text}


REDACTED_THINKING = {"type": "redacted_thinking"}


@dataclass
class Reply:
    blocks: list
    stop: str | None = None
    details: dict | None = None
    fault: str | None = None
    """In the last block: `hang`, `end` (cleanly but early), `drop` or `overloaded`."""
    pause: float = 0
    """Seconds between deltas."""


def reply(*blocks, **options):
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return Reply(blocks, **options)


@dataclass
class Failure:
    status: int
    kind: str
    message: str
    headers: dict = field(default_factory=dict)
    extra: dict = field(default_factory=dict)


class FakeApi(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        self.refusals = []
        """What the API found wrong with requests. A test fails if any are left here."""
        self.models = {}
        self.key = KEY
        self.headers = []
        self.respond = None
        """Given a request, it gives the reply or failure, in place of the script."""
        self.cache = None
        self.window = 0
        self.overflows = 0
        self.paused = False
        self.closing = threading.Event()
        self.call_numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reply(self, *blocks, **options):
        self.script.append(reply(*blocks, **options))
        return self

    def count_tokens(self, window=0):
        """Report real usage from now on, and refuse a request that is larger than `window`."""
        self.cache, self.window = PromptCache(), window

    def fail(self, status, kind, message, headers=None, **extra):
        self.script.append(Failure(status, kind, message, headers or {}, extra))
        return self

    def results(self):
        """Every tool result in the latest request."""
        blocks = (
            block for message in self.requests[-1]["messages"] for block in message["content"]
        )
        return [block for block in blocks if block["type"] == "tool_result"]

    def offered(self):
        """The names of the tools in the latest request."""
        return [tool["name"] for tool in self.requests[-1].get("tools", ())]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # Clients hang up on purpose.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        api = self.server
        api.headers.append(self.headers)
        if self.path.partition("?")[0] == "/v1/models" and api.models:
            if not self._refuse_key():
                self._send(200, {"data": list(api.models.values())})
        elif model := api.models.get(self.path.removeprefix("/v1/models/")):
            self._send(200, model)
        else:
            self._fail(Failure(404, "not_found_error", "Not found"))

    def do_POST(self):
        api, is_chat = self.server, self.path == "/v1/chat/completions"
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api.headers.append(self.headers)
        if self._refuse_key():
            return None
        if self.path != "/v1/messages" and not is_chat:
            return self._fail(Failure(404, "not_found_error", "Not found"))
        usage = {"input_tokens": 10, "cache_read_input_tokens": 90}
        if api.cache is not None:
            usage = {"input_tokens": tokens_in(request)} if is_chat else api.cache.use(request)
        if 0 < api.window < (size := sum(usage.values())):
            api.overflows += 1
            message = f"prompt is too long: {size} tokens > {api.window} maximum"
            return self._fail(Failure(400, "invalid_request_error", message))
        try:
            check_chat_request(request) if is_chat else check_request(request, paused=api.paused)
            if not (api.script or api.respond):
                raise RefusedError("the script has no more replies")
        except (RefusedError, KeyError, TypeError) as error:
            api.refusals.append(repr(error))
            return self._fail(Failure(400, "invalid_request_error", str(error)))
        api.requests.append(request)
        step = api.script.popleft() if api.script else api.respond(request)
        if isinstance(step, Failure):
            return self._fail(step)
        api.paused = step.stop == "pause_turn"
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("transfer-encoding", "chunked")
            self.end_headers()
            (self._stream_chat if is_chat else self._stream)(request, step, usage)
            if step.fault in ("hang", "drop"):
                api.closing.wait(60 if step.fault == "hang" else 0)
                self.close_connection = True
            else:
                self.wfile.write(b"0\r\n\r\n")
        return None

    def _refuse_key(self):
        if (
            is_wrong := self.server.key
            and self.headers["authorization"] != f"Bearer {self.server.key}"
        ):
            self._fail(Failure(401, "authentication_error", "invalid key"))
        return is_wrong

    def _fail(self, failure):
        error = {"type": failure.kind, "message": failure.message, **failure.extra}
        self._send(failure.status, {"type": "error", "error": error}, failure.headers)

    def _send(self, status, body, headers=()):
        data = json.dumps(body).encode()
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": str(len(data))}
        for name, value in (usual | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _event(self, kind, **fields):
        self._write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def _write(self, frame):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))

    def _stream_chat(self, request, reply, usage):
        counts = {
            "prompt_tokens": sum(usage.values()),
            "prompt_tokens_details": {"cached_tokens": usage.get("cache_read_input_tokens")},
            "completion_tokens": 7,
        }
        for chunk in chunks_of(reply, self.server.call_numbers, counts):
            self._write(f"data: {json.dumps({'model': request['model'], **chunk})}\n\n".encode())
        if not reply.fault:
            self._write(b"data: [DONE]\n\n")

    def _stream(self, request, reply, usage):
        usage = usage | {"output_tokens": 1}
        self._event("message_start", message={"model": request["model"], "usage": usage})
        self._event("ping")
        for index, block in enumerate(reply.blocks):
            whole = not reply.fault or index < len(reply.blocks) - 1
            self._block(request, index, block, reply.pause, whole=whole)
        if reply.fault == "overloaded":
            self._event("error", error={"type": "overloaded_error", "message": "Overloaded"})
        elif not reply.fault:
            calls = any(block["type"] == "tool_use" for block in reply.blocks)
            stop = reply.stop or ("tool_use" if calls else "end_turn")
            self._event(
                "message_delta",
                delta={"stop_reason": stop, "stop_details": reply.details},
                usage={"input_tokens": None, "output_tokens": 7},
            )
            self._event("message_stop")

    def _block(self, request, index, block, pause, *, whole):
        kind = block["type"]
        signature = None
        if "thinking" in kind:
            signature = sign(request, request["messages"], block.get("thinking"))
        if kind == "tool_use":
            call_id = block.get("id") or f"toolu_{next(self.server.call_numbers)}"
            start = {"id": call_id, "name": block["name"], "input": {}}
            delta, name, text = "input_json_delta", "partial_json", block["raw"]
        elif kind == "redacted_thinking":
            start, delta, name, text = {"data": signature}, "", "", ""
        else:
            start, delta, name, text = {kind: ""}, f"{kind}_delta", kind, block[kind]
        self._event("content_block_start", index=index, content_block={"type": kind, **start})
        for at in range(0, len(text), 16):
            piece = {"type": delta, name: text[at : at + 16]}
            self._event("content_block_delta", index=index, delta=piece)
            if pause:
                time.sleep(pause)
        if whole:
            if kind == "thinking":
                piece = {"type": "signature_delta", "signature": signature}
                self._event("content_block_delta", index=index, delta=piece)
            self._event("content_block_stop", index=index)
