"""Which reads go early and which operations are fused, and the two DAGs that result."""
