"""Choosing among the built-in tools."""

from handrail import Agent, ToolGroup

reader = Agent(tools=ToolGroup.READER)
run = reader.completion("What is in this folder?")
print(run.result, run.is_complete, run.is_usage_limited)

# It can run the tests, but nothing that a command writes will land.
tester = Agent(tools=ToolGroup.ALL - ToolGroup.WRITER)
print(tester.completion("Run the tests.").result)
