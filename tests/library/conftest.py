import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class _Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.seen.append((self.command, self.path, body, self.headers["authorization"]))
        self.send_response(302 if "moved" in self.path else 200)
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.seen[-1]).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    """A web server that answers with what it was asked."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Mirror) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)
