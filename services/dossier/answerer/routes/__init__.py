"""The answerer's routes."""
