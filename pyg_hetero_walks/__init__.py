"""Node embeddings for heterogeneous graphs in PyTorch Geometric."""
