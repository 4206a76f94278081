import pytest

from tests.support.docker_engine import RealEngine
from tests.support.fake_api import call
from tests.support.helpers import commit_all, write_files


@pytest.fixture(scope="session")
def shared_engine():
    yield (engine := RealEngine())
    engine.close()


@pytest.fixture
def engine(shared_engine, home, monkeypatch):
    """Ask for it before anything that opens Handrail, so that it sees what closing left."""
    monkeypatch.setenv("DOCKER_HOST", shared_engine.unix)
    yield shared_engine
    left = shared_engine.containers()
    for container in left:
        shared_engine.client.remove_container(container["Id"], force=True)
    for volume in shared_engine.volumes():
        shared_engine.client.remove_volume(volume["Name"])
    assert not left


@pytest.fixture
def repository(project):
    write_files(
        project, {".gitignore": "node_modules/\n.env\n*.log\n", "a.txt": "a\n", "data/b.txt": "b\n"}
    )
    commit_all(project)
    return project


@pytest.fixture
def chat(engine, repository, open_chat):
    return open_chat()


@pytest.fixture
def run(api, chat):
    """One turn with one docker_run call. Gives the text of its result."""

    def run(command, *answers, through=chat, otherwise=None, **arguments):
        through.answers, through.otherwise, through.questions = list(answers), otherwise, []
        api.reply(call("docker_run", command=command, **arguments)).reply("Done")
        assert through.send().outcome == "completed"
        assert otherwise or len(through.questions) == len(answers), through.last_result()
        return through.last_result().text

    return run
