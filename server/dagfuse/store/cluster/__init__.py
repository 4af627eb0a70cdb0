"""A PostgreSQL that needs no set-up."""

from dagfuse.store.cluster.binaries import OnDownload
from dagfuse.store.cluster.private import PrivateCluster

__all__ = ["OnDownload", "PrivateCluster"]
