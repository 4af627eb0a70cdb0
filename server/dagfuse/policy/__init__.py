"""What the user's rules say about each tool and each call."""

from dagfuse.policy.policy import Decision, Policy, Verdict, denial

__all__ = ["Decision", "Policy", "Verdict", "denial"]
