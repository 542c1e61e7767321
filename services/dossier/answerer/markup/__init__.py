"""What the answer model reads and writes: tags on the way in, statements on the way out."""
