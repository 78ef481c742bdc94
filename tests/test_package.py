import ast
import shutil
import zipfile

from tests.support import ROOT, run_python

# Each may import only those before it.
ORDER = """arguments files progress sampling geometry turning losses optimizers schedules layers
           models data evaluation serving training inference cli"""

WITHOUT_TENSORFLOW = """
import sys
sys.modules.update(dict.fromkeys(["tensorflow", "tifffile", "imagecodecs", "tqdm"]))
import numpy as np, rikeras
assert rikeras.RotatedConv2D(2, 3)(np.ones((1, 5, 5, 1))).shape == (1, 5, 5, 8, 2)
assert rikeras.build_rif_model((8, 8, 1)).predict(np.ones((2, 8, 8, 1))).shape == (2, 9)
assert np.isfinite(rikeras.build_dbn_model(4, 2).fit(np.eye(4)).history["loss"][0])
model = rikeras.build_invariant_model((7, 9, 1), 2, width="tiny")
images = np.random.rand(2, 7, 9, 1)
model.fit(images, np.arange(2))
assert np.allclose(model.predict(images), model.predict(np.rot90(images, axes=(1, 2))), atol=1e-5)
"""


def test_imports_run_one_way():
    order = ORDER.split()
    for path in set(ROOT.glob("rikeras/**/*.py")) - {ROOT / "rikeras/__init__.py"}:
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rikeras."):
                assert order.index(node.module.split(".")[1]) <= order.index(own), path


def test_layers_and_prediction_need_no_tensorflow(tmp_path):
    process = run_python("-c", WITHOUT_TENSORFLOW, cwd=tmp_path, KERAS_BACKEND="jax")
    assert process.returncode == 0, process.stderr


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    shutil.copytree(ROOT / "rikeras", tmp_path / "rikeras", ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md", "LICENSE", "rikeras_command.py"):
        shutil.copy(ROOT / name, tmp_path)
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.glob("rikeras/**/*.*")}
    build = "from setuptools import build_meta; build_meta.build_wheel('.')"
    process = run_python("-c", build, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    (wheel,) = tmp_path.glob("*.whl")
    assert files | {"rikeras_command.py"} <= set(zipfile.ZipFile(wheel).namelist())
