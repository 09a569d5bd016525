"""Jobs on many nodes: each node's agent and part, and merging them."""
