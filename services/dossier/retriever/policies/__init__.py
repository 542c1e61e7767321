"""Who chooses the next action of an episode."""
