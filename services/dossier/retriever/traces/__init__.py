"""The record of each search: who may read it, how long it is kept, and its erasure."""
