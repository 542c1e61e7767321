"""The wire contract: request, response, event and error models."""
