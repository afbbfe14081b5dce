"""Making episodes: scheduling, retries, the budget and the episode sources."""
