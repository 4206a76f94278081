"""What a command's container is like, and what the model hears of it."""

import pytest

from handrail.agent import events
from tests.support.docker_engine import REGISTRY, SLOW_REGISTRY
from tests.support.drivers import ALWAYS, APPROVE, DENY
from tests.support.fake_api import call
from tests.support.helpers import wait_until, write_files

FETCH = "printf 'GET /v2/ HTTP/1.0\\r\\n\\r\\n' | nc {} 5000"
GATEWAY = "$(ip route | awk '/default/ {print $3}')"


def test_output_and_the_exit_code_reach_the_model_in_order(run):
    assert run("echo one; echo twö >&2; echo three; exit 3") == "one\ntwö\nthree\nExit code: 3"
    text = run("seq 300000")
    assert text.endswith("\n300000")
    assert "The output had 300,000 lines" in text


def test_the_system_is_writable_for_one_call(run):
    assert run("touch /bin/installed ~/.cache && echo $HOME") == "/root"
    assert "Exit code: 1" in run("ls /bin/installed")


def test_an_image_with_its_own_entrypoint_and_user_runs_the_line(engine, run):
    changes = 'ENTRYPOINT ["false"]', "USER app", "WORKDIR /etc", "VOLUME /cache"
    image = engine.make_image("own:1", *changes, files={"workspace/theirs": b""})
    assert run("echo $HOME; touch ~/x; ls", image=image) == "/home/app\na.txt\ndata"
    assert not engine.client.volumes({"dangling": True})["Volumes"]


def test_an_image_that_lacks_programs_is_helped_or_explained(engine, run):
    assert run("cat a.txt", image=engine.make_image("bare:1", without=["find", "tar"])) == "a"
    assert [each["Image"] for each in engine.containers()] == ["python:3.11-alpine"]
    assert "this image has no find" in run("touch new", APPROVE, image="bare:1", direct=True)
    assert "has no sh" in run("true", image=engine.make_image("bare:2", without=["sh"]))


def test_the_folder_to_run_in(run, project):
    for workdir in ("data", "/workspace/data/", str(project / "data")):
        assert run("pwd", workdir=workdir) == "/workspace/data"
    assert "Folder not found in the container: /workspace/no" in run("pwd", workdir="no")


@pytest.mark.parametrize("image", ["", "../containers/x", "a b", "--privileged", "x?y"])
def test_what_is_no_image_name_is_refused(run, image):
    assert "is not an image's name" in run("true", image=image)


def test_there_is_no_network_unless_the_user_agrees(run, chat, settings_file):
    assert run("ip -o link | wc -l") == "1"
    assert "set network" in run(FETCH.format("172.17.0.1"))
    assert "denied" in run("true", DENY, network=True)
    assert chat.questions[0].title == "Run a container with network access"
    assert "Landed" in run(FETCH.format(GATEWAY) + " > fetched", APPROVE, network=True)
    assert "refused" in run(FETCH.format("127.0.0.1"), APPROVE, network=True)
    settings_file.write_text("[docker]\nhost_network = true\n")
    assert run(FETCH.format("127.0.0.1"), APPROVE, network=True).endswith("{}")
    assert run("ip -o link | wc -l") == "1"


def test_a_rule_grants_the_network_only_by_name(run, chat, open_chat):
    run("true", ALWAYS, network=True)
    assert chat.questions[0].rules == ("docker_run(true)+network",)
    run("true", network=True)
    run("true", DENY, network=True, image=f"{REGISTRY}/other")
    assert "bash(rm *)" in run("rm a.txt", through=open_chat(deny=["bash(rm *)"]))
    trusting = open_chat(allow=["docker_run+direct"])
    run("echo", through=trusting, direct=True)
    run("echo", DENY, through=trusting, direct=True, network=True)
    assert trusting.questions[0].rules == ("docker_run(echo)+network+direct",)
    run("echo", DENY, through=trusting, image=f"{REGISTRY}/other")


def test_proxy_passwords_do_not_reach_a_container_that_has_no_network(run, home):
    proxies = '{"proxies": {"default": {"httpProxy": "http://me:secret@127.0.0.1:1"}}}'
    write_files(home, {".docker/config.json": proxies})
    assert "secret" not in run("env")
    text = run("env", APPROVE, network=True)
    assert ("secret" in text, "ANTHROPIC" in text) == (True, False)


def test_the_settings_give_limits_and_defaults(engine, api, run, settings_file):
    image = engine.make_image("mine:1", "ENV WHICH=mine")
    settings_file.write_text(f"[docker]\nimage = '{image}'\nmemory_mb = 20\ncpus = 0.5\n")
    text = run("echo $WHICH; cd /sys/fs/cgroup; cat cpu.max || cat cpu/*quota_us")
    assert (text.startswith("mine\n"), "\n50000" in text) == (True, True)
    told = next(tool for tool in api.requests[-1]["tools"] if tool["name"] == "docker_run")
    assert told["input_schema"]["properties"]["image"]["default"] == image
    text = run("dd if=/dev/zero of=/dev/null bs=100M count=1")
    assert "Out of memory: a process was killed. The user's settings allow 20 MB." in text
    assert text.endswith("Exit code: 137")
    settings_file.write_text("[docker]\ntimeout = 0.5\n")
    assert "Timeout after 0.5 s" in run("sleep 999")


def test_skills_are_there_to_read(engine, run, home, tmp_path):
    assert "Exit code: 1" in run("ls /skills")
    write_files(home / "handrail/skills", {"pdf/SKILL.md": "one\n", "pdf/.env": "secret"})
    write_files(tmp_path, {"elsewhere/SKILL.md": "linked\n"})
    (home / "handrail/skills/linked").symlink_to(tmp_path / "elsewhere")
    assert run("cat /skills/*/SKILL.md; ls -A /skills/pdf") == "linked\none\nSKILL.md"
    assert "Read-only file system" in run("touch /skills/x")
    write_files(home / "handrail/skills", {"pdf/SKILL.md": "two\n"})
    assert run("cat /skills/pdf/SKILL.md", APPROVE, direct=True) == "two"
    assert len(engine.volumes()) == 2


def test_a_pull_asks_first_and_reports_the_registry(engine, run, chat):
    engine.publish("small", 10)
    image = f"{REGISTRY}/small"
    assert "denied" in run("ls /bulk", DENY, image=image)
    assert chat.questions[0].title == f"Pull {image}, then rehearse a command in it"
    assert not engine.client.images(image)
    assert run("ls /bulk", APPROVE, image=image) == "/bulk"
    run("touch new", DENY, image=image)
    text = run("true", APPROVE, image=f"{REGISTRY}/absent")
    assert f"Could not pull {REGISTRY}/absent: " in text
    assert "manifest unknown" in text


def test_a_pull_shows_progress_and_can_be_stopped(engine, api, chat):
    engine.publish("large", 30 << 20)
    chat.answers = [APPROVE]
    api.reply(call("docker_run", command="true", image=(image := f"{SLOW_REGISTRY}/large")))
    turn = chat.start()
    wait_until(lambda: any(" of 31 MB" in each.doing for each in chat.of(events.CallProgress)))
    chat.stop()
    assert turn.result(30).outcome == "stopped"
    wait_until(lambda: "context canceled" in (engine.folder / "log").read_text())
    assert not engine.client.images(image)


def test_a_pull_that_breaks_halfway_says_why(engine, run):
    engine.publish("broken", 1000)
    engine.damage_latest_layer()
    assert "verification failed" in run("true", APPROVE, image=f"{REGISTRY}/broken")


def test_containers_and_images_are_listed_unasked(engine, api, chat, run):
    run("true")
    theirs = engine.client.create_container("python:3.11-alpine", "sleep 99", name="database")
    engine.client.start(theirs)
    try:
        api.reply(call("docker_list"), call("docker_images")).reply("Done")
        chat.send()
    finally:
        engine.client.remove_container(theirs, force=True)
    containers, images = (str(each["content"]) for each in api.results()[-2:])
    assert containers.startswith(f"{theirs['Id'][:12]}\tdatabase\tpython:3.11-alpine\tUp")
    assert "\n" not in containers
    assert "python:3.11-alpine\t2 MB" in images
    assert not chat.questions
