"""Settings, and the files that they are read from."""

from dagfuse.config.sections import (
    Config,
    LearningConfig,
    LimitsConfig,
    OptimizationConfig,
    PolicyConfig,
    ServerConfig,
    TracingConfig,
)

__all__ = [
    "Config",
    "LearningConfig",
    "LimitsConfig",
    "OptimizationConfig",
    "PolicyConfig",
    "ServerConfig",
    "TracingConfig",
]
