"""What a document says of itself and of others, read from its text with no language model."""
