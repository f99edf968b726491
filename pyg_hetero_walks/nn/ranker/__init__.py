"""LinkRanker: which link comes next."""
