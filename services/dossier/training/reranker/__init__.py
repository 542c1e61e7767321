"""Tunes the reranker on the mistakes that the search makes."""
