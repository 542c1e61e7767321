"""Other protocols for the same answers: MCP for agents, and OpenAI's chat API for chat front ends."""
