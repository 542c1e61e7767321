"""OpenAI's chat API under `/openai/v1`, where a model is a collection."""
