"""The hybrid search that every policy's `search_corpus` runs."""
