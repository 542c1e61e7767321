"""The policy that lets Context-1, served by vLLM, choose."""
