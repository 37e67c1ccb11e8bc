"""Claude Code's names for tools and models, as midturn's."""

from __future__ import annotations

import os

_TOOLS = {
    "Read": ["read_file"],
    "Grep": ["grep"],
    "Glob": ["glob"],
    "LS": ["glob"],
    "Write": ["write_file"],
    "Edit": ["edit_file"],
    "MultiEdit": ["edit_file"],
    "NotebookEdit": ["edit_file"],
    "Bash": ["bash", "job_output", "job_kill", "job_list"],
    "WebFetch": ["web_fetch"],
    "TodoWrite": ["todo_write"],
    "Skill": ["skill"],
    "Task": ["sub_agent", "workflow"],
    "Agent": ["sub_agent", "workflow"],
}
_MODELS = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-5", "opus": "claude-opus-5-5"}


def tools(name: str) -> list[str]:
    """As patterns, in which `*` is a wildcard. Empty if midturn has no such tool."""
    if not name.startswith("mcp__"):
        return _TOOLS.get(name, [])
    server, _, tool = name.removeprefix("mcp__").partition("__")
    return [mcp_tool(server, tool or "*")]


def mcp_tool(server: str, tool: str) -> str:
    from midturn.tools.mcp.protocol import prefix, tool_name

    if "*" in server:
        return f"mcp__{server}__{tool}"
    return prefix(server) + tool if "*" in tool else tool_name(server, tool)


def model(name: str, provider: str) -> str | None:
    """`PROVIDER:NAME` for a model that is named with no provider. None if that provider cannot have it."""
    if name in _MODELS:
        name = os.environ.get(f"ANTHROPIC_DEFAULT_{name.upper()}_MODEL") or _MODELS[name]
        return f"{provider}:{name}" if provider == "anthropic" else None
    return f"{provider}:{name}" if provider == "anthropic" and name.startswith("claude-") else None
