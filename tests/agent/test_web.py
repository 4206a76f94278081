import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from handrail import Agent, ToolGroup
from handrail_tools.web import fetch, markdown
from handrail_tools.web.hosts import host_in, may_be_local
from tests.support.drivers import APPROVE, DENY
from tests.support.fake_api import call

PAGE = "<script>x()</script><h1>Café</h1><a href='/docs'>Docs</a><pre>a_b = 1</pre>"


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Pages)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.asked = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Pages(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.asked.append(self.path)
        name, _, target = self.path[1:].partition("?")
        self.send_response({"to": 302, "loop": 302, "missing": 404}.get(name, 200))
        self.send_header("location", target or "/loop")
        self.send_header(
            "content-type", "text/plain" if name == "endless" else "text/html; charset=latin-1"
        )
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(PAGE.encode("latin-1"))
            while name == "endless":
                self.wfile.write(b"more " * 10_000)
            self.server.closing.wait(30 * (name == "slow"))


@pytest.fixture
def sites():
    yield (made := [Site(), Site()])
    for site in made:
        site.closing.set()
        site.shutdown()
        site.server_close()


@pytest.fixture
def get(api, open_chat):
    def get(url, *answers, chat=None, **options):
        api.reply(call("web_fetch", url=url)).reply("Done")
        (chat := chat or open_chat(*answers, **options)).send()
        return chat

    return get


def test_a_page_comes_as_markdown_and_its_host_is_asked_about_once(get, sites, open_chat):
    chat = get(url := sites[0].url, APPROVE, mode="auto")
    assert chat.last_result().text == f"# Café\n\n[Docs]({url}/docs)\n\n```\na_b = 1\n```"
    assert sites[0].host in chat.questions[0].title
    again = get(f"{url}/missing", chat=open_chat(conversation_id=chat.id))
    assert (again.questions, again.last_result().summary) == ([], "status 404")


def test_a_host_that_is_refused_is_never_reached(get, sites):
    first, second = sites
    assert get(second.url, DENY).last_result().is_error
    chat = get(f"{first.url}/to?{second.url}/", APPROVE, DENY)
    assert (len(chat.questions), chat.last_result().is_error, second.asked) == (2, True, [])
    assert "Café" in get(f"{first.url}/to?{second.url}/", APPROVE, APPROVE).last_result().text


def test_a_program_decides_on_each_host_in_turn(api, sites, project):
    first, second = sites
    api.reply(call("web_fetch", url=f"{first.url}/to?{second.url}/")).reply("Done")
    with Agent(tools=ToolGroup.WEB, folder=project).start_session() as session:
        assert first.host in session.send("Go").pending.title
        assert second.host in session.decide(True).pending.title
        assert second.asked == []
        assert "Café" in session.decide(True).tool_calls[0].output


def test_rules_name_hosts(get, sites, settings_file):
    first, second = sites
    rules = f"allow = ['web_fetch({first.host})']\ndeny = ['web_fetch({second.host})']"
    settings_file.write_text(f"[rules]\n{rules}")
    chat = get(f"{first.url}/to?{second.url}/")
    assert (chat.questions, len(first.asked), second.asked) == ([], 1, [])
    settings_file.write_text("[rules]\nallow = ['web_fetch']")
    assert len(get(first.url).questions) == 1


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("endless", "Only its first 5"),
        ("slow", "took over"),
        ("loop", "redirects more than"),
        ("to?file:///notes", "starts with https://"),
    ],
)
def test_a_fetch_is_bounded(get, sites, monkeypatch, path, said):
    monkeypatch.setattr(fetch, "SECONDS", 0.2 if path == "slow" else 30)
    text = get(f"{sites[0].url}/{path}", APPROVE).last_result().text
    assert said in text and len(text) < 50_000


def test_loose_html_and_a_page_that_is_slow_to_convert(monkeypatch):
    page = b"<base href='/v2/'><ul><li>a<li><a href='b'>b</a></ul>"
    assert markdown.as_markdown("http://h/", page, None) == "* a\n* [b](http://h/v2/b)"
    monkeypatch.setattr(markdown, "SECONDS", -1)
    assert markdown.as_markdown("http://h/", page, None) == "a\nb"


def test_a_host_is_named_as_it_will_be_reached():
    assert host_in("HTTPS://docs.example@Bücher.example./a") == "xn--bcher-kva.example"
    assert all(map(may_be_local, ["localhost:80", "[::1]", "10.0.0.1", "printer.local"]))
    assert not may_be_local("docs.example")
