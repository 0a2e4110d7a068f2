"""Map the keyword arguments of the library to command-line flags."""

import ast
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, fields
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

from typer import Option

from singlepixel.cli.common import parse_integers, parse_numbers
from singlepixel.errors import InputError

Command = Callable[..., None]


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def format_flags(keywords: Mapping[str, Any]) -> str:
    """Format `keywords` as command-line arguments: {"lag": 1, "invert": True} gives "--lag 1 --invert"."""

    def format_option(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return format_flag(name if value else f"no_{name}")
        return f"{format_flag(name)} {','.join(map(str, value)) if isinstance(value, tuple | list) else value}"

    return " ".join(format_option(name, value) for name, value in keywords.items())


def replace_keywords_with_flags(message: str) -> str:
    """Rewrite each keyword in backticks in a library message, such as `lag=1`, as a flag."""

    def replace_match(match: re.Match[str]) -> str:
        try:
            call: Any = ast.parse(f"f({match[1]}={match[2]})", mode="eval").body
            return format_flags({keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords})
        except (SyntaxError, ValueError):
            return f"{format_flag(match[1])} {match[2]}".strip()

    return re.sub(r"`([a-z_]+)=([^`]*)`", replace_match, message)


def _get_field_type(field: Field[Any]) -> Any:
    """Return the type of `field`, without None."""
    types = get_args(field.type) if isinstance(field.type, UnionType) else (field.type,)
    return next(kind for kind in types if kind is not NoneType)


def _create_parameter(field: Field[Any]) -> inspect.Parameter:
    """Return the Typer parameter for `field`. A Boolean that defaults to None also gets a --no- flag."""
    kind = _get_field_type(field) if _get_field_type(field) in (bool, int, float) else str
    name = format_flag(field.name) + f"/{format_flag(f'no_{field.name}')}" * (kind is bool and field.default is None)
    annotation = Annotated[kind | None, Option(name, help=field.metadata["help"])]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _create_switch(name: str, help_text: str) -> inspect.Parameter:
    annotation = Annotated[bool, Option(format_flag(name), help=help_text)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=annotation)


def _parse_value(field: Field[Any], value: Any) -> Any:
    """Parse the comma-separated text of a tuple field. Typer has already converted any other value."""
    if get_origin(kind := _get_field_type(field)) is not tuple:
        return value
    return tuple((parse_integers if get_args(kind)[0] is int else parse_numbers)(value, format_flag(field.name)))


def add_option_flags(*groups: Any) -> Callable[[Command], Command]:
    """Return a decorator that adds a flag to a command for each field of the dataclasses `groups`.

    The command receives the flags that the user specified as a dictionary, in its `keywords` argument.
    """
    option_fields = [field for group in groups for field in fields(group)]
    switches = [(f.name, name, *item) for f in option_fields for name, item in f.metadata.get("switches", {}).items()]

    def decorate_command(command: Command) -> Command:
        @functools.wraps(command)
        def run_command(**options: Any) -> None:
            values = {field: options.pop(field.name) for field in option_fields}
            keywords = {f.name: _parse_value(f, value) for f, value in values.items() if value is not None}
            for keyword, name, value, _ in switches:
                if options.pop(name):
                    if keyword in keywords:
                        raise InputError(f"{format_flag(name)} contradicts another flag that sets the {keyword}")
                    keywords[keyword] = value
            command(keywords=keywords, **options)

        declared = [p for p in inspect.signature(command).parameters.values() if p.name != "keywords"]
        parameters = [*(p.replace(kind=p.KEYWORD_ONLY) for p in declared), *map(_create_parameter, option_fields)]
        parameters += [_create_switch(name, help_text) for _, name, _, help_text in switches]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate_command
