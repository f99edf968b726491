"""The slow modes of a walk, and what every model of proximity builds on them."""
