"""Dataclass fields that carry their own help and check, so that each can also be a flag."""

import dataclasses
import typing
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from rikeras.base.arguments import InputError, one_of


def option(default: Any, about: str, check: Callable[[str, Any], Any] | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"about": about, "check": check})


def choice(default: str | None, about: str, choices: Collection[str]) -> Any:
    metadata = {"about": about, "check": partial(one_of, choices=choices), "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


def value_type(field: dataclasses.Field[Any]) -> Any:
    """`int` for `int | None`."""
    return (typing.get_args(field.type) or (field.type,))[0]


def check_options(config: Any) -> None:
    for field in dataclasses.fields(config):
        value, check = getattr(config, field.name), field.metadata["check"]
        if check and not (value is None and field.default is None):
            check(f"--{field.name}", value)


def one_line(name: str, value: Any) -> None:
    # A line break would become another flag in flags.txt.
    if not isinstance(value, str) or value.splitlines() != [value]:
        raise InputError(f"{name} must be one line of text, not {value!r}.")
