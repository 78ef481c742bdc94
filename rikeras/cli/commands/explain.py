"""`rikeras explain`."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from rikeras.base.arguments import InputError
from rikeras.base.files import create_new_file, require_writable
from rikeras.cli.commands.common import Failures, parse_with_paths
from rikeras.config.commands import ExplainConfig
from rikeras.inference.predictor import load_predictor
from rikeras.io.inputs import name_output
from rikeras.runs.devices import explain_out_of_memory


@explain_out_of_memory()
def run(arguments: Sequence[str]) -> int:
    config, paths = parse_with_paths(arguments, ExplainConfig)
    if not config.output_dir:
        raise InputError("Give --output_dir, the folder for the pictures.")
    predictor, folder, failures = load_predictor(config), Path(config.output_dir), Failures()
    images = predictor.list_inputs(paths)
    require_writable("--output_dir", folder)
    for number, explanation in failures.skip(predictor.stream_explanations(images)):
        image = images[number]
        name = name_output(image.name) + (f"_t{image.frame}" if image.frame else "")
        with create_new_file(folder / image.subfolder / f"{name}.png") as file:
            Image.fromarray(explanation.overlay).save(file.draft, "png")
        print(file.path)
    return failures.status
