"""Checks of one machine's part in a deployment. Each fault comes with its cure."""
