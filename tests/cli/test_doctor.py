from tests.support.servers import plain
from tests.support.terminal import handrail


def test_it_says_that_all_is_well_and_how_to_get_the_rest(api, project, attach):
    api.models["any"] = {"id": "any"}
    attach(shop=plain(tools=["stock"]))
    done = handrail(project, "doctor")
    assert done.returncode == 0
    for said in ("sound, with 0 conversations", "Key       found, and the endpoint answers"):
        assert said in done.stdout
    for said in ("Sandbox   on\n", "shop: ready, 1 tool", "Install and unlock", "no.sock"):
        assert said in done.stdout


def test_each_fault_gets_its_fix_and_hides_no_other(api, project, attach, settings_file):
    api.models["any"], api.key = {"id": "any"}, "another"
    attach(gone={"command": "no-such-server"})
    settings_file.write_text("sandbox.enabled = false")
    done = handrail(project, "doctor")
    assert done.returncode == 1
    assert "Key       PROBLEM: " in done.stdout
    assert "Remove sandbox.enabled" in done.stdout
    assert "Tools     PROBLEM: gone: " in done.stdout
    settings_file.write_text("colour = 1")
    said = handrail(project, "doctor").stdout
    assert said.count("has a mistake") == 1
    assert "sound, with" in said


def test_a_missing_key_names_its_variable(project):
    assert "Set ANTHROPIC_API_KEY" in handrail(project, "doctor").stdout


def test_damage_deep_in_the_store_is_found(api, project, home):
    api.reply("word " * 20_000)
    handrail(project, "run", "Go")
    with (home / "handrail/data/handrail.sqlite").open("r+b") as store:
        store.seek(-60_000, 2)
        store.write(b"\xff" * 20_000)
    assert "Data      PROBLEM: " in (said := handrail(project, "doctor").stdout)
    assert "Move it aside" in said
