"""Runs reviews. The retriever stores them, so that any answerer can go on with one."""
