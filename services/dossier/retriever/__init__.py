"""The service that owns the documents and searches them."""
