"""Turns a config's fields into absl flags, and a command line into that config."""

import dataclasses
import typing
from collections.abc import Sequence

from absl import flags

from rikeras.arguments import InputError
from rikeras.training.config import TrainConfig

_DEFINERS: dict[type, typing.Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
}


def _define_flags() -> flags.FlagValues:
    """A private set, so that no other library's flags are accepted or listed."""
    values = flags.FlagValues()
    for field in dataclasses.fields(TrainConfig):
        about = field.metadata["about"]
        if choices := field.metadata.get("choices"):
            parser = flags.EnumParser(list(choices), case_sensitive=False)
            flags.DEFINE(parser, field.name, field.default, about, flag_values=values)
        else:
            kind = (typing.get_args(field.type) or (field.type,))[0]
            _DEFINERS[kind](field.name, field.default, about, flag_values=values)
    return values


def describe_flags() -> str:
    return _define_flags().get_help(include_special_flags=False).strip().partition("\n")[2]


def parse_config(arguments: Sequence[str]) -> TrainConfig:
    """A later flag overrides an earlier one, also across `--flagfile`."""
    values = _define_flags()
    try:
        lines = values.read_flags_from_files(list(arguments))
        # Notepad's byte-order mark hides a first line that is blank or a comment from absl.
        lines = [line.removeprefix("\ufeff") for line in lines]
        _, *extra = values(["rikeras", *(line for line in lines if line and line[0] != "#")])
    except flags.Error as error:
        raise InputError(str(error)) from error
    except UnicodeDecodeError as error:
        raise InputError("A --flagfile is not UTF-8 text; save it as UTF-8.") from error
    if extra:
        raise InputError(f"Unexpected argument {extra[0]!r}; flags look like --data=FILE.")
    return TrainConfig(**values.flag_values_dict())
