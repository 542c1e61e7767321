"""What code can prove of a model's words: that a quote, and each value, stands in the source."""
