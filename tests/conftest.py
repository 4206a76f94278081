import contextlib
import gc
import inspect
import os
import subprocess
import sys
import unicodedata

import keyring
import keyring.backends.fail
import pytest

# It silences a warning as it loads. In a thread, pytest could reset the filters in between.
import requests  # noqa: F401
from hypothesis import HealthCheck, settings

from tests.support.drivers import Chat, MemoryKeyring, Tools
from tests.support.fake_api import KEY, FakeApi
from tests.support.servers import SERVERS, write_servers

os.environ["QT_QPA_PLATFORM"] = "offscreen"
gc.set_threshold(10_000, 5, 1000)  # As Handrail does, since each full collection walks the SDKs.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("HANDRAIL_EXAMPLES", 80)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the machine's own settings, keys, endpoints or git configuration."""
    for name in list(os.environ):
        inherited = name.startswith(("ANTHROPIC_", "OPENAI_", "DOCKER_", "GIT_", "XDG_", "SSL_"))
        if inherited or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    folder = tmp_path.resolve() / "home"
    (folder / "handrail").mkdir(parents=True)
    for name, value in {
        "HOME": folder,
        "USERPROFILE": folder,
        "HANDRAIL_HOME": folder / "handrail",
        "DOCKER_HOST": f"unix://{folder}/no.sock",
        "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no.sock",
        "SHELL": "/bin/sh",
        "SSL_CERT_DIR": folder,  # No test uses TLS, and the system's certificates load slowly.
        "GIT_CONFIG_NOSYSTEM": 1,
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
    }.items():
        monkeypatch.setenv(name, str(value))
    keyring.set_keyring(keyring.backends.fail.Keyring())
    return folder


@pytest.fixture
def memory_keyring(home):
    keyring.set_keyring(backend := MemoryKeyring())
    return backend


@pytest.fixture
def settings_file(home):
    return home / "handrail" / "settings.toml"


@pytest.fixture
def attach(home):
    """Writes the user's mcp.json."""
    return lambda **servers: write_servers(home / "handrail" / "mcp.json", **servers)


@pytest.fixture
def serve(home):
    """Starts a program in tests/servers, and gives the address that it prints."""

    def serve(name, *arguments):
        command = [sys.executable, SERVERS / f"{name}.py", *arguments]
        serve.started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return serve.started[-1].stdout.readline().strip()

    serve.started = []
    yield serve
    for process in serve.started:
        process.kill()
        process.communicate()


@pytest.fixture
def own_python(home, settings_file, monkeypatch):
    """Put this environment's tools on PATH, as a developer's own would be."""
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{sys.base_prefix}/bin:/usr/bin:/bin")
    settings_file.write_text(f"[sandbox]\nfolders = ['{sys.base_prefix}']\n")


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path.resolve() / "project").mkdir()
    return folder


@pytest.fixture
def tools(project, home):
    return Tools(project, home / "handrail")


@pytest.fixture
def folding_project(project, monkeypatch):
    """Make lookups in `project` ignore case and normalization, as they do on macOS."""

    def find_stored(path):
        if not (isinstance(path, str | os.PathLike) and str(path).startswith(f"{project}/")):
            return path
        directory, name = os.path.split(path)
        directory = find_stored(directory)
        with contextlib.suppress(OSError):
            names = {unicodedata.normalize("NFC", n).lower(): n for n in real_listdir(directory)}
            name = names.get(unicodedata.normalize("NFC", name).lower(), name)
        return os.path.join(directory, name)

    def fold_lookups(function):
        return lambda path, *rest, **options: function(find_stored(path), *rest, **options)

    real_listdir = os.listdir
    for name in ("lstat", "stat", "listdir", "unlink", "rmdir", "rename"):
        monkeypatch.setattr(os, name, fold_lookups(getattr(os, name)))
    monkeypatch.setattr("builtins.open", fold_lookups(open))
    return project


@pytest.fixture
def api(home, monkeypatch):
    server = FakeApi()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    yield server
    server.close()
    assert not server.refusals


@pytest.fixture
def local(settings_file):
    """A server that wants no key, in llama.cpp's place."""
    server = FakeApi()
    server.key = None
    settings_file.write_text(f"[providers.llamacpp]\nbase_url = '{server.url}/v1'\n")
    yield server
    server.close()
    assert not server.refusals


@pytest.fixture
def open_chat(project, api):
    chats = []

    def open_chat(*answers, **options):
        chats.append(Chat(project, *answers, **options))
        return chats[-1]

    yield open_chat
    for chat in chats:
        chat.engine.close()


@pytest.fixture(scope="session")
def qt_loop(qapp):
    import qasync

    qapp.setQuitOnLastWindowClosed(False)
    with qasync.QEventLoop(qapp) as loop:
        yield loop


@pytest.fixture
def desktop(qt_loop, qtbot, api):
    """A test that takes this is a coroutine, and runs on Qt's event loop."""
    from tests.support.window import Desktop

    return Desktop()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    fixtures = pyfuncitem.funcargs
    arguments = {name: fixtures[name] for name in inspect.signature(pyfuncitem.obj).parameters}

    async def run():
        try:
            await pyfuncitem.obj(**arguments)
        finally:
            await fixtures["desktop"].quit()

    fixtures["qt_loop"].run_until_complete(run())
    return True
