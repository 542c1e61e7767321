"""The checks of a model's words: that each quote and value stands in the source, and says what the claim says."""
