"""`discover`, and what it learns from traces. Importing this loads neither numpy nor the embedding model."""

from dagfuse.learning.finder import Finder
from dagfuse.learning.report import LearnReport, OnProgress

__all__ = ["Finder", "LearnReport", "OnProgress"]
