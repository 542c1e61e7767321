"""The embedder, the reranker, and the hybrid search that every policy's `search_corpus` runs."""
