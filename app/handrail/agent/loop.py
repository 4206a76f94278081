"""The loop: ask the model, run its calls, and go on until it has finished."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from handrail.agent import events
from handrail.agent.briefing import Briefing
from handrail.agent.compaction import CURABLE, Compactor
from handrail.agent.gate import Gate
from handrail.agent.gauge import characters_in
from handrail.agent.limits import Brakes
from handrail.agent.log import Log
from handrail.agent.requester import Requester
from handrail.models.messages import ModelError, Reply

_SETBACK_LIMIT = 3
_CUT_OFF = (
    "Your reply hit the output limit and was cut off; none of its calls ran. Go on from where it "
    "ended, and write long files in several smaller calls."
)
_SILENT = "Your reply was empty. Go on with the work, or say how it ended."


async def _nothing() -> bool:
    return False


@dataclass
class Loop:
    log: Log
    requester: Requester
    gate: Gate
    briefing: Briefing
    take_steering: Callable[[], Awaitable[bool]] = _nothing
    """Records what the user has typed meanwhile, and says whether there was any."""

    async def run(self) -> events.TurnEnded:
        log, compactor = self.log, Compactor(self.requester)
        brakes, setbacks = Brakes(log, self.requester.settings.limits), 0
        if log.history.open_calls:
            await self._run_calls()
        while setbacks <= _SETBACK_LIMIT:
            if await self.take_steering():
                brakes.forget_failures()
            if reason := brakes.why_pause():
                return events.TurnEnded("paused", reason)
            follows_results = log.history.told.messages[-1]["content"][0]["type"] == "tool_result"
            reply = await self._next_reply(compactor)
            asked = (block for block in reply.blocks if block["type"] == "tool_use")
            calls = list(map(self.gate.tools.request, asked))
            log.record(events.ReplyReceived(reply), *calls)
            setbacks += 1
            match reply.stop_reason:
                case "tool_use" if calls:
                    setbacks = 0
                    brakes.note(await self._run_calls())
                case "pause_turn" | "schema_enforcement_failed" | "server_timeout":
                    pass
                case "max_tokens":
                    log.record(events.Nudge(_CUT_OFF))
                case "model_context_window_exceeded":
                    await compactor.rescue(ModelError("overflow", "The context is full.", ""))
                    log.record(events.Nudge(_CUT_OFF))
                case "refusal":
                    return _declined(reply)
                case _ if not reply.blocks and follows_results:
                    log.record(events.Nudge(_SILENT))
                case _:
                    if not reply.blocks:
                        log.record(events.Notice("The model finished without a reply."))
                    if not await self.take_steering():
                        return events.TurnEnded("completed")
                    setbacks = 0
        return events.TurnEnded(
            "failed",
            f"The model gave no whole reply in {setbacks} tries (the last ended with "
            f"{reply.stop_reason}). Ask for less at once, or raise max_tokens in the settings.",
        )

    async def _next_reply(self, compactor: Compactor) -> Reply:
        while True:
            self._bring_up_to_date()
            if await compactor.compact_if_due():
                self._bring_up_to_date()
            try:
                reply = await self.requester.next_reply()
            except ModelError as error:
                if error.fault not in CURABLE:
                    raise
                await compactor.rescue(error)
            else:
                compactor.note_progress()
                return reply

    def _bring_up_to_date(self) -> None:
        told = self.log.history.told
        news: list[events.LoggedEvent] = [*self.briefing.news(self.log, self.requester.window)]
        if (mode := self.gate.admission.mode()) != told.mode:
            news.append(events.ModeSet(mode))
        if tools := self.gate.tools.news(told.tools):
            news.append(tools)
        if news:
            self.log.record(*news)

    async def _run_calls(self) -> list[tuple[events.CallRequested, events.CallFinished]]:
        finished = await self.gate.run_open_calls(characters_in(1 / 4, self.requester.window))
        self.gate.effects.project.workspace.require_root()
        self.briefing.look_near(self.gate.paths_touched)
        self.gate.paths_touched.clear()
        return finished


def _declined(reply: Reply) -> events.TurnEnded:
    reason = f" ({reply.explanation.rstrip('.')})" if reply.explanation else ""
    advice = "Go back to before what it objects to, rephrase, or try another model."
    return events.TurnEnded("failed", f"The model declined{reason}. {advice}")
