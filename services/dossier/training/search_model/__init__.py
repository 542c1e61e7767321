"""Tunes a LoRA on the search model: by imitating recorded episodes, then by playing its own."""
