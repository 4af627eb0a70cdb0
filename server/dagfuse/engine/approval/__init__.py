"""The gate that every call passes, and the questions that it puts."""
