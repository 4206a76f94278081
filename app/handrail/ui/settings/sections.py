"""The sections that only change settings.toml."""

from collections.abc import Callable
from typing import get_args

from handrail.store.settings import TEXT_SIZES, Effort
from handrail.ui.settings.form import Form, Save
from handrail.ui.theme import USUAL_TEXT_SIZE


def general(save: Save) -> Form:
    form = Form("General", "Each change is saved at once.", save)
    form.choice("theme", "Theme", "", {"system": "As the system", "light": "Light", "dark": "Dark"})
    sizes = {size: f"{size}{' (usual)' * (size == USUAL_TEXT_SIZE)}" for size in TEXT_SIZES}
    form.choice("text_size", "Text size", "", sizes)
    modes = {"ask": "Ask", "auto": "Auto", "plan": "Plan"}
    form.choice("mode", "Mode", "What a new conversation starts in.", modes)
    about = "When a conversation needs you and the window is in the background."
    form.switch("notifications", "Notifications", about)
    about = "A command that opens a window. {file} and {line} are filled in."
    form.text("editor", "Editor", about, "The first that is installed")
    return form


def models(save: Save, pick_model: Callable[[], None], change_key: Callable[[], None]) -> Form:
    form = Form("Models", "A conversation can also have its own, from the message box.", save)
    form.text("model", "Model", "For new conversations, as ID or PROVIDER:ID.", "")
    form.action("Providers", "Test a provider, and pick one of its models.", "Choose…", pick_model)
    form.action("API key", "For the provider in use.", "Change…", change_key)
    efforts = {None: "The model's own", **{each: each.capitalize() for each in get_args(Effort)}}
    form.choice("effort", "Effort", "How hard the model thinks.", efforts)
    for name, title, about, hint in (
        ("limits.steps", "Step limit", "A turn pauses after this many requests.", "None"),
        ("limits.cost", "Spending limit", "A turn pauses at this many dollars.", "None"),
        ("max_tokens", "Longest reply", "In tokens.", "The model's limit"),
        ("compact_at", "Sum up at", "Tokens in the context.", "80% of the context"),
    ):
        form.text(name, title, about, hint, is_number=True)
    return form


def add_rule_lists(form: Form) -> None:
    for name, title, about, hint in (
        ("allow", "Allow", "In every project, these go ahead unasked.", "bash(pytest *)"),
        ("ask", "Ask", "These wait for you, even in Auto.", "edit_file(migrations/**)"),
        ("deny", "Deny", "These are refused, whatever else allows them.", "bash(git push *)"),
    ):
        form.texts(f"rules.{name}", title, about, f"Such as {hint}")


def sandbox(save: Save) -> Form:
    form = Form("Sandbox", "A command is rehearsed on a copy, so you see its effect first.", save)
    about = "When this is off, each command asks first and then runs for real."
    form.switch("sandbox.enabled", "Rehearse commands", about)
    about = "More that rehearsals may see. What they write there is thrown away."
    form.texts("sandbox.folders", "Folders", about, "Such as ~/sdk")
    about = "More of your environment that rehearsals get."
    form.texts("sandbox.variables", "Variables", about, "Such as DJANGO_SETTINGS_MODULE")
    return form


def docker(save: Save) -> Form:
    form = Form("Docker", "Where containers run, and what they may use.", save)
    form.text("docker.engine", "Engine", "A context or an address.", "The docker command's")
    form.text("docker.image", "Image", "When a call names none.", "")
    form.text(
        "docker.timeout", "Timeout", "In seconds, when a call gives none.", "", is_number=True
    )
    form.text("docker.memory_mb", "Memory limit", "In megabytes.", "None", is_number=True)
    form.text("docker.cpus", "CPU limit", "In cores.", "None", is_number=True)
    about = "A call that has the network shares that of the engine's machine."
    form.switch("docker.host_network", "Host network", about)
    return form
