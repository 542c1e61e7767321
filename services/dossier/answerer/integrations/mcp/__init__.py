"""MCP over streamable HTTP, at `/mcp`, and over stdio through `dossier mcp`."""

from dossier.answerer.integrations.mcp.server import lifespan, mount

__all__ = ["lifespan", "mount"]
