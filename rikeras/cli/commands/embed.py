"""`rikeras embed`."""

from collections.abc import Collection, Sequence

import numpy as np

from rikeras.base.arguments import InputError
from rikeras.base.types import Json
from rikeras.cli.commands.common import (
    Failures,
    create_output,
    parse_with_paths,
    require_new_output,
)
from rikeras.config.commands import EmbedConfig
from rikeras.inference.predictor import load_predictor
from rikeras.io.inputs import ImageInput
from rikeras.runs.devices import explain_out_of_memory


@explain_out_of_memory()
def run(arguments: Sequence[str]) -> int:
    config, paths = parse_with_paths(arguments, EmbedConfig)
    if not config.output:
        raise InputError("Give --output, the name of a new .npz file.")
    require_new_output(output := config.output)
    predictor, failures = load_predictor(config), Failures()
    images = [*dict.fromkeys(predictor.list_inputs(paths))]
    embedded = failures.skip(predictor.stream_embeddings(images))
    if rows := {images[number]: features for number, features in embedded}:
        with create_output(output) as draft, draft.open("wb") as file:
            np.savez(file, **_describe(rows), embeddings=[*rows.values()])
    return failures.status


def _describe(images: Collection[ImageInput]) -> dict[str, Json]:
    frames = [image.frame or 0 for image in images]
    return {"paths": [str(x.name) for x in images]} | ({"frames": frames} if any(frames) else {})
