"""The Messages client and its token ceiling, for both services."""
