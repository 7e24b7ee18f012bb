"""The template engine."""

from pathlib import Path

import jinja2

from attnserve._errors import counted

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"percent": "{:.1%}".format, "thousands": "{:,}".format, "counted": counted}


def render(template: str, **values: object) -> str:
    """`template` is a path inside the package."""
    return _environment.get_template(template).render(values)
