"""Picks the command, and turns a user's mistake into one line and an exit status."""

import sys
from collections.abc import Sequence

from rikeras import __version__
from rikeras.arguments import InputError
from rikeras.cli.flags import describe_flags, parse_config
from rikeras.training import train

USAGE = """usage: rikeras train [--flagfile=FILE] [--FLAG=VALUE ...]

Trains a model, tests it at every angle, and writes a run folder and a SavedModel.
"""


def main(arguments: Sequence[str]) -> int:
    if not arguments or {"-h", "--help"} & set(arguments):
        print(USAGE, describe_flags(), sep="\n")
        return 0
    if arguments[0] == "--version":
        print(f"rikeras {__version__}")
        return 0
    try:
        if arguments[0] != "train":
            raise InputError(f"Unknown command {arguments[0]!r}; try 'rikeras train'.")
        train(parse_config(arguments[1:]))
    except (InputError, OSError) as error:
        print("rikeras:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("rikeras: interrupted.", file=sys.stderr)
        return 130
    return 0
