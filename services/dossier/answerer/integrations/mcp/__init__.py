"""MCP over streamable HTTP, at `/mcp`, and over stdio through `dossier mcp`."""
