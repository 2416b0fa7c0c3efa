"""The option `--set NAME=VALUE`, which gives a value to a name in the Python around a script."""

import ast
import os
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from relaxscript.diagnostics import Error
from relaxscript.sources import read, split_name
from relaxscript.sources.values import checked_values

_KEY = "relaxscript.values"


def given() -> dict[str, Any]:
    """The values that the running command was given. A worker process must be handed them."""
    context = click.get_current_context(silent=True)
    return context.meta.get(_KEY, {}) if context else {}


def set_option(*path_parameters: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Adds the option to a command, whose parameters of these names hold its scripts."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option(
            "--set",
            "settings",
            multiple=True,
            metavar="NAME=VALUE",
            help="Give a value to a name in the Python around a script, such as n=128, dtype=float16 or "
            "shape=4,8; may be repeated.",
        )
        @wraps(command)
        def with_values(settings: tuple[str, ...], **options: Any) -> Any:
            try:
                values = checked_values(dict(map(_parsed, settings)))
            except Error as error:
                raise click.BadParameter(error.diagnostics[0].message, param_hint="--set") from None
            listed = (options[name] for name in path_parameters)
            _require_mentioned(
                values, [p for each in listed for p in ([each] if type(each) is str else each)]
            )
            click.get_current_context().meta[_KEY] = values
            return command(**options)

        return with_values

    return decorate


def _parsed(setting: str) -> tuple[str, Any]:
    """A value is a Python literal, or else a string."""
    name, equals, text = setting.partition("=")
    if not (equals and text):
        raise click.BadParameter(f"expected NAME=VALUE, found {setting!r}", param_hint="--set")
    try:
        return name, ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        if text.lower() in ("true", "false"):
            return name, text.lower() == "true"
        if re.match(r"[-\d(\[{'\"]", text):
            raise click.BadParameter(f"{text!r} is not a Python literal", param_hint="--set") from None
        return name, text


def _require_mentioned(values: dict[str, Any], arguments: list[str]) -> None:
    """A misspelt name must not leave the file's own value in force unnoticed."""
    paths = [split_name(argument)[0] for argument in arguments]
    if values and all(os.path.isfile(path) and os.access(path, os.R_OK) for path in paths):
        files = [read(path) for path in paths]
        for name in values:
            if not any(file.mentions(name) for file in files):
                raise click.BadParameter(
                    f"there is no name `{name}` in {', '.join(paths)}", param_hint="--set"
                )
