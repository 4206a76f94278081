"""Tools that share state, which lasts from one call and one message to the next."""

from handrail import Agent, ToolKit, tool


class Shelf(ToolKit, server_name="shelf", display_name="The parts shelf", thread_safe=True):
    def __init__(self) -> None:
        self.parts = {"bolt": 40}

    @tool(description="Count every part on the shelf", annotations={"read-only"})
    async def count(self) -> dict[str, int]:
        return self.parts

    @tool(description="Put parts on the shelf")
    def stock(self, part: str, number: int) -> str:
        self.parts[part] = self.parts.get(part, 0) + number
        return f"There are now {self.parts[part]}."


shelf = Shelf()
agent = Agent(system_prompt="You look after a shelf of parts.", tool_servers=[shelf])
print(agent.completion("Twelve washers came in. Stock them, then count everything.").result)
print(shelf.parts)
