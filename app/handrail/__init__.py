"""Handrail, a desktop coding assistant and the library behind it."""

lazy from handrail.agent.trajectory import Decision, PendingCall, ToolCall, Trajectory
lazy from handrail.errors import SetupError
lazy from handrail.library.agent import Agent
lazy from handrail.library.session import AsyncSession, Session
lazy from handrail.library.spec import (
    A2APeer,
    AgentSpec,
    CodeTool,
    HttpTool,
    McpServer,
    ModelRef,
    SpecValidationError,
)
lazy from handrail_tools.contract.groups import ToolGroup
lazy from handrail_tools.contract.kit import ToolKit
lazy from handrail_tools.contract.registry import ToolRegistry
lazy from handrail_tools.contract.tool import tool
lazy from handrail_tools.errors import ToolError, ToolSchemaError

__version__ = "0.1.0"
__all__ = [
    "A2APeer",
    "Agent",
    "AgentSpec",
    "AsyncSession",
    "CodeTool",
    "Decision",
    "HttpTool",
    "McpServer",
    "ModelRef",
    "PendingCall",
    "Session",
    "SetupError",
    "SpecValidationError",
    "ToolCall",
    "ToolError",
    "ToolGroup",
    "ToolKit",
    "ToolRegistry",
    "ToolSchemaError",
    "Trajectory",
    "tool",
]
