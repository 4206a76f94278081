"""Plain functions as tools, over a conversation of two messages."""

from handrail import Agent, tool


@tool(description="Convert miles to kilometres")
def to_kilometres(miles: float) -> float:
    return round(miles * 1.609344, 2)


@tool(description="Work out the hours that a journey takes")
def hours_for(kilometres: float, speed: float) -> float:
    return round(kilometres / speed, 1)


agent = Agent(
    system_prompt="You plan journeys. Do every sum with a tool.",
    stateless_tools=[to_kilometres, hours_for],
    data_dir="journeys",
)
with agent.start_session() as session:
    print(session.send("How far is 100 miles?").result)
    print(session.send("And how long is that at 80 km/h?").result)
print(session.trajectory.num_turns, "turns,", session.trajectory.total_tool_calls, "calls")
