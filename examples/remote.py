"""An HTTP endpoint, an MCP server and another agent, all named in a spec.

python remote.py STOCK_URL MCP_URL AGENT_URL, with the endpoint's token in STOCK_TOKEN.
"""

import sys

from handrail import A2APeer, Agent, AgentSpec, HttpTool, McpServer, ToolGroup

stock_url, mcp_url, agent_url = sys.argv[1:]
spec = AgentSpec(
    name="buyer",
    instructions="You keep a workshop supplied.",
    tools=(
        HttpTool(
            name="price",
            description="Look up what a part costs.",
            url=stock_url + "/prices/{part}",
            schema={"properties": {"part": {"type": "string"}}, "required": ["part"]},
            annotations=frozenset({"read-only"}),
            credential="STOCK_TOKEN",
        ),
        McpServer(name="store", url=mcp_url, allowed_tools=("stock",)),
        A2APeer(name="ask_supplier", description="Talk to the supplier's agent.", url=agent_url),
    ),
)
agent = Agent(spec=spec, tools=ToolGroup.NONE, on_approval=lambda c: c.name == "ask_supplier")
for call in agent.completion("Do we need more bolts?").tool_calls:
    print(call.name, call.output)
