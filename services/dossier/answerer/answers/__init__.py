"""From a question to its answer: the writer, a second look for what is missing, and the answer without a model."""
