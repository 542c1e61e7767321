"""Which documents of a collection change which, and so which terms are in force. All of it is derived."""
