"""`serve`, whose flags are the fields of its settings."""

from inspect import Parameter, Signature
from typing import Annotated, Any, cast

import typer
from pydantic.fields import FieldInfo

from attnserve.service._settings import PREFIX, ServerSettings, flag_of


def serve(**flags: Any) -> None:
    """Serve models over HTTP."""
    from attnserve.service._process import server

    server.serve(ServerSettings.read(**{k: v for k, v in flags.items() if v is not None}))


def _parameter(name: str, field: FieldInfo) -> Parameter:
    shown: dict[str, Any] = {"envvar": PREFIX + name.upper(), "help": field.description}
    panel = cast(dict[str, Any], field.json_schema_extra)["panel"]
    flag = (
        typer.Argument(metavar="MODEL", **shown)
        if name == "models"
        else typer.Option(flag_of(name), rich_help_panel=panel, **shown)
    )
    default = None if field.default == [] else field.default
    annotation = Annotated[field.annotation, flag]  # type: ignore[name-defined]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_PARAMETERS = [_parameter(*field) for field in ServerSettings.model_fields.items()]
serve.__signature__ = Signature(_PARAMETERS)  # type: ignore[attr-defined]
serve.__annotations__ = {parameter.name: parameter.annotation for parameter in _PARAMETERS}
