"""The truth: documents, vectors and traces in SQLite or PostgreSQL."""
