"""What both services know about the language of documents. Nothing heavy is imported here."""
