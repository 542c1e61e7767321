"""Everything between a request and its episodes: admission, the result cache, rollouts and traces."""
