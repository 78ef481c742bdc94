import ast
import shutil
import zipfile

from tests.support import ROOT, run_python

# Each may import only those before it.
ORDER = """arguments files progress sampling geometry turning replicas losses optimizers schedules
           layers models distribution data evaluation serving training inference cli"""


def test_imports_run_one_way():
    order = ORDER.split()
    for path in set(ROOT.glob("rikeras/**/*.py")) - {ROOT / "rikeras/__init__.py"}:
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rikeras."):
                assert order.index(node.module.split(".")[1]) <= order.index(own), path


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
