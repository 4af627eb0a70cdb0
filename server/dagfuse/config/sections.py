"""Every setting, with its default."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from pydantic.alias_generators import to_camel

from dagfuse.models.base import Strategy


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, extra="forbid", frozen=True)


class ServerConfig(Section):
    # Clients keep keys of their own in a server's entry.
    model_config = ConfigDict(extra="ignore")

    type: Literal["stdio", "http", "sse"] | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    roots: list[str] = Field(default_factory=list)
    disabled: bool = False
    parallel: bool = True
    concurrent_writes: bool = False
    trust_hints: bool = True
    problem: str | None = Field(default=None, exclude=True)
    """Why this entry cannot be used, such as an unset variable. The other servers still start."""


class PolicyConfig(Section):
    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)
    read_only: list[str] = Field(default_factory=list)
    sequential: list[str] = Field(default_factory=list)
    validate_layers: bool = False
    trust_client_prompt: bool = False


class OptimizationConfig(Section):
    enabled: bool = True
    strategy: Strategy = "aggressive"
    max_fusion_size: PositiveInt | None = None
    enable_parallelization: bool = True


class TracingConfig(Section):
    logical_view: bool = True
    physical_view: bool = True
    debug_mode: bool = False
    retention_days: PositiveInt | None = None


class LimitsConfig(Section):
    timeout_ms: PositiveInt = 120_000
    reply_within_ms: PositiveInt = 50_000
    memory_mb: PositiveInt = 512
    code_bytes: PositiveInt = 1_000_000
    tool_calls: PositiveInt = 10_000
    result_chars: PositiveInt = 20_000
    log_chars: PositiveInt = 8_000
    tool_result_mb: PositiveInt = 64
    concurrent_runs: PositiveInt = 8
    queued_runs: PositiveInt = 256


class LearningConfig(Section):
    enabled: bool = True
    model: str = "Xenova/all-MiniLM-L6-v2"


class Config(Section):
    mcp_servers: dict[str, ServerConfig] = Field(default_factory=dict)
    policy: PolicyConfig = PolicyConfig()
    optimization: OptimizationConfig = OptimizationConfig()
    tracing: TracingConfig = TracingConfig()
    limits: LimitsConfig = LimitsConfig()
    learning: LearningConfig = LearningConfig()
