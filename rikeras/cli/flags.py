"""Turns a config's fields into absl flags, and a command line into that config."""

import dataclasses
import typing
from collections.abc import Sequence

from absl import flags

from rikeras.base.arguments import InputError
from rikeras.base.options import value_type
from rikeras.training.config import TrainConfig

_DEFINERS: dict[type, typing.Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
}


def _define_flags(config_type: typing.Any) -> flags.FlagValues:
    """A private set, so that no other library's flags are accepted or listed."""
    values = flags.FlagValues()
    for field in dataclasses.fields(config_type):
        about = field.metadata["about"]
        if choices := field.metadata.get("choices"):
            parser = flags.EnumParser(list(choices), case_sensitive=False)
            flags.DEFINE(parser, field.name, field.default, about, flag_values=values)
        else:
            _DEFINERS[value_type(field)](field.name, field.default, about, flag_values=values)
    return values


def describe_flags(config_type: type = TrainConfig) -> str:
    text = _define_flags(config_type).get_help(include_special_flags=False)
    return text.strip().partition("\n")[2]


def parse_config(arguments: Sequence[str], config_type: type = TrainConfig) -> typing.Any:
    config, extra = parse_flags(arguments, config_type)
    if extra:
        raise InputError(f"Unexpected argument {extra[0]!r}; flags look like --data=FILE.")
    return config


def parse_flags(arguments: Sequence[str], config_type: type) -> tuple[typing.Any, list[str]]:
    """The config, and the other arguments. A later flag overrides an earlier, across files too."""
    values = _define_flags(config_type)
    try:
        lines = values.read_flags_from_files(list(arguments))
        # Notepad's byte-order mark hides a first line that is blank or a comment from absl.
        lines = [line.removeprefix("\ufeff") for line in lines]
        lines = [line for line in lines if line and (line[0] != "#" or line in arguments)]
        _, *extra = values(["rikeras", *lines])
    except flags.Error as error:
        raise InputError(str(error)) from error
    except UnicodeDecodeError as error:
        raise InputError("A --flagfile is not UTF-8 text; save it as UTF-8.") from error
    return config_type(**values.flag_values_dict()), extra
