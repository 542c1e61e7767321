"""The answer model reads the pairs of documents that the patterns could not settle."""
