"""One reader per format. Each turns bytes into a `Reading`."""
