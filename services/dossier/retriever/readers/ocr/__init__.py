"""OCR: from the picture of a page to its words and their places. Only `engine` and its users load the models."""
