"""The table of commands, and their help. Nothing here needs Keras, so the help is quick."""

import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from rikeras.config.commands import (
    EmbedConfig,
    EvaluateConfig,
    ExplainConfig,
    ExportConfig,
    LabelConfig,
    PredictConfig,
    ReviewConfig,
)
from rikeras.config.options import Flag
from rikeras.config.run import GROUPS, TRAINING_FLAGS, describe_needs

WIDTH, FLAG_WIDTH = 100, 32
PLACEHOLDERS: dict[type, str] = {int: "=N", float: "=X", str: "=TEXT"}


class Command(NamedTuple):
    """One command. Its module in `commands/` has the same name, and a function `run`."""

    flags: Mapping[str, Flag]
    usage: str
    about: str
    example: str


COMMANDS = {
    "label": Command(
        LabelConfig.list_flags(),
        "--data=IMAGES --output_dir=DIR [--task=segment]",
        "Serves a page on which you label images or paint pixels, while a model helps.",
        "--data=images --output_dir=labels",
    ),
    "train": Command(
        TRAINING_FLAGS,
        "[--data=SOURCE] [--flagfile=FILE] [--FLAG=VALUE ...]",
        "Trains a model, tests it at every angle, and writes a run folder and a SavedModel.",
        "--data=slides",
    ),
    "evaluate": Command(
        EvaluateConfig.list_flags(),
        "--run=RUN [--data=SOURCE]",
        "Scores a run, by angle and by class. A flag that is not given is as in training.",
        "--run=runs/invariant-1 --data=more_slides",
    ),
    "predict": Command(
        PredictConfig.list_flags(),
        "--run=RUN [--by=COLUMN] PATH...",
        "Prints a CSV row for each image in these files, folders or table; it can save masks.",
        "--run=runs/invariant-1 new_slides",
    ),
    "explain": Command(
        ExplainConfig.list_flags(),
        "--run=RUN --output_dir=DIR PATH...",
        "Draws a heat map on each image, to show which part of it the prediction rests on.",
        "--run=runs/invariant-1 --output_dir=heat new_slides",
    ),
    "embed": Command(
        EmbedConfig.list_flags(),
        "--run=RUN --output=FILE.npz PATH...",
        "Saves the features from which the model predicts, for plots and searches of your own.",
        "--run=runs/invariant-1 --output=features.npz new_slides",
    ),
    "review": Command(
        ReviewConfig.list_flags(),
        "--data=SOURCE --output_dir=DIR",
        "Lists labels that are probably wrong, odd images and duplicates, before any training.",
        "--data=slides --output_dir=review",
    ),
    "export": Command(
        ExportConfig.list_flags(),
        "--run=RUN [--export_dir=DIR] [--tflite] [--int8] [--onnx]",
        "Writes a run's model as the next version for TensorFlow Serving, and prints its folder.",
        "--run=runs/invariant-1 --tflite",
    ),
}


def format_help(name: str, is_full: bool = False) -> str:
    """Returns one command's help or, for any other name, the list of commands."""
    shown = {name: COMMANDS[name]} if name in COMMANDS else COMMANDS
    lines = [
        f"usage: rikeras {each} {command.usage}\n{command.about}\n"
        f"example: rikeras {each} {command.example}\n"
        for each, command in shown.items()
    ]
    if name == "train":
        lines.append(_format_training_flags(is_full))
    elif name in COMMANDS:
        lines += (_format_flag(*each) for each in COMMANDS[name].flags.items())
    else:
        lines.append("'rikeras COMMAND --help' lists a command's flags.")
    return "\n".join(lines)


def _format_training_flags(is_full: bool) -> str:
    """Training's flags are many, so they come by topic, and all of them only if `is_full`."""
    topics: dict[str, list[str]] = {}
    for group in GROUPS.values():
        for name, flag in group.list_flags().items():
            if is_full or flag.is_common:
                line = _format_flag(name, flag, describe_needs(name) if is_full else "")
                topics.setdefault(group.topic, []).append(line)
    sections = ["\n".join([f"{topic}:", *lines]) for topic, lines in topics.items()]
    if not is_full:
        sections.append("'rikeras train --helpfull' lists every flag.")
    return "\n\n".join(sections)


def _format_flag(name: str, flag: Flag, needs: str = "") -> str:
    if flag.value_type is bool:
        spelling = f"  --[no]{name} "
    else:
        spelling = f"  --{name}{PLACEHOLDERS[str if flag.path_flag else flag.value_type]} "
    text = flag.about
    if flag.choices:
        text += f" One of: {', '.join(flag.choices)}."
    if flag.default is not None and flag.default is not False:
        text += f" Default: {'on' if flag.default is True else flag.default}."
    if needs:
        text += f" For {needs}."
    first, rest = spelling.ljust(FLAG_WIDTH), " " * FLAG_WIDTH
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=rest)
