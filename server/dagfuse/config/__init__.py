"""Settings, and the files that they are read from."""

from dagfuse.config.itself import UPSTREAM_MARK
from dagfuse.config.loader import config_path, load_config
from dagfuse.config.secrets import configured_secrets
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
    "UPSTREAM_MARK",
    "Config",
    "LearningConfig",
    "LimitsConfig",
    "OptimizationConfig",
    "PolicyConfig",
    "ServerConfig",
    "TracingConfig",
    "config_path",
    "configured_secrets",
    "load_config",
]
