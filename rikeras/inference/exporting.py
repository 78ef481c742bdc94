"""A finished run, as the next version for a server."""

from pathlib import Path

from rikeras.inference.config import ExportConfig
from rikeras.runs.folder import require_writable
from rikeras.runs.saved_run import SavedRun
from rikeras.serving import export_model


def export(config: ExportConfig) -> Path:
    """Returns the new version's folder."""
    run = SavedRun(config)
    require_writable("--export_dir", Path(config.export_dir))
    return export_model(
        run.model,
        run.task,
        config.export_dir,
        white=run.format,
        tflite=config.tflite,
        onnx=config.onnx,
        max_pixels=run.config.max_pixels,
    )
