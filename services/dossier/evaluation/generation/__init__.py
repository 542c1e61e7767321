"""Multi-hop questions, written from a collection by the answer model and verified in code."""
