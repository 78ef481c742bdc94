"""`rikeras predict`."""

import contextlib
import sys
from collections.abc import Sequence

from rikeras.cli.commands.common import (
    Failures,
    create_output,
    parse_with_paths,
    require_new_output,
)
from rikeras.config.commands import PredictConfig
from rikeras.inference.commands import predict_table
from rikeras.inference.predictor import load_predictor
from rikeras.io.spreadsheets import ENCODING, escape_path, escape_text, write_row
from rikeras.runs.devices import explain_out_of_memory
from rikeras.tasks.parts.metric import Metric

PATH_COLUMNS = ("path", "mask")


@explain_out_of_memory()
def run(arguments: Sequence[str]) -> int:
    config, paths = parse_with_paths(arguments, PredictConfig)
    if config.output:
        require_new_output(config.output)
    predictor, failures = load_predictor(config), Failures()
    columns, rows = predict_table(predictor, config, paths)
    with contextlib.ExitStack() as stack:
        file = sys.stdout
        if config.output:
            draft = stack.enter_context(create_output(config.output))
            file = stack.enter_context(draft.open("w", -1, ENCODING, "surrogateescape", ""))
        write_row(file, [*map(escape_text, columns)])
        for _, row in failures.skip(rows):
            cells = zip(columns, row, strict=True)
            write_row(file, [_format_cell(*cell, predictor.run.task.metric) for cell in cells])
    return failures.status


def _format_cell(column: str, value: str | float, metric: Metric) -> str | float:
    if isinstance(value, str):
        return escape_path(value) if column in PATH_COLUMNS and value else escape_text(value)
    return value if isinstance(value, int) else metric.round(value)
