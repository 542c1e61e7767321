"""One interface to a language model, for both services: its settings, adapters, retries and token ceiling."""
