import ast
import shutil
import zipfile

from rikeras.training.specs import SPECS
from tests.support import ROOT, run_python

# Each may import only those before it.
ORDER = """base geometry losses optimizers schedules layers models data evaluation tasks runs
           serving training inference cli"""
USE_TENSORFLOW = ("base/replicas", "models/thesis", "data", "evaluation/tf32")
USE_TENSORFLOW += (
    "models/folding",
    "evaluation/remembering",
    "tasks",
    "runs/devices",
    "serving",
    "training",
)


def imports_by_module():
    for path in set(ROOT.glob("rikeras/**/*.py")) - {ROOT / "rikeras/__init__.py"}:
        module = path.relative_to(ROOT / "rikeras").with_suffix("").as_posix()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                source = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((module, source + alias.name.split(".")) for alias in node.names)


def test_imports_run_one_way():
    order = ORDER.split()
    for module, (package, *names) in imports_by_module():
        if package == "rikeras" and names:  # The bare package is how a spec reaches a builder.
            assert order.index(names[0]) <= order.index(module.split("/")[0]), module
            assert names[0] != "training" or not module.startswith("inference"), module


def test_only_a_spec_knows_a_models_name():
    for path in set(ROOT.glob("rikeras/**/*.py")) - set(ROOT.glob("rikeras/training/specs/*")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Compare):
                words = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
                assert not words & set(SPECS), f"{path}:{node.lineno}"


def test_tensorflow_and_flags_stay_in_their_places():
    for module, (package, *_) in imports_by_module():
        assert package != "tensorflow" or module.startswith(USE_TENSORFLOW), module
        assert package != "absl" or module == "base/options", module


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
