"""The Jinja environment."""

import functools

import jinja2
from markupsafe import Markup

from dagfuse.web.views import text


@functools.cache
def environment() -> jinja2.Environment:
    env = jinja2.Environment(
        loader=jinja2.PackageLoader("dagfuse.web"),
        autoescape=True,
        finalize=_reveal,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    env.filters.update(
        ago=text.ago, clip=text.clip, counted=text.count, duration=text.duration, timestamp=text.timestamp
    )
    return env


def _reveal(value: object) -> object:
    """Every printed value passes here, so no template can forget that text may hold bidi or control characters."""
    return text.prose(value) if isinstance(value, str) and not isinstance(value, Markup) else value
