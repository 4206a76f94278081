"""MCP servers as a source of tools, and kits as MCP servers."""
