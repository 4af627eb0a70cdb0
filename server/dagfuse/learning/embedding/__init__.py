"""Text to vectors: the embedding model, and the cache of what it has made."""
