"""The rules of docs/architecture.md that can be read from the source."""

import ast
import graphlib
import shutil
import zipfile

import pytest

from rikeras.config.model import MODEL_NAMES
from rikeras.config.task import TASK_NAMES
from rikeras.tasks.registry import TASKS
from tests.support import ROOT, run_python

# Each may import only itself and those before it.
ORDER = """base geometry config losses optimizers schedules layers models io data evaluation tasks
           runs serving inference reports training review estimators labelling cli"""
USE_TENSORFLOW = ("base.replicas", "base.tf32", "models.thesis", "models.folding", "data", "tasks")
USE_TENSORFLOW += ("runs.devices", "serving", "training", "labelling.painting")
USE_TENSORFLOW += ("layers.fused_batch_norm", "models.cpu_paths")
MAX_MEMBERS = 30


@pytest.fixture(scope="module")
def trees():
    """Each module's syntax, by its name within the package."""
    paths = set(ROOT.glob("rikeras/**/*.py")) - {ROOT / "rikeras/__init__.py"}
    names = (".".join(path.relative_to(ROOT / "rikeras").with_suffix("").parts) for path in paths)
    return {
        name.removesuffix(".__init__"): ast.parse(path.read_text("utf-8"))
        for name, path in zip(names, paths, strict=True)
    }


def list_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = [node.module] if isinstance(node, ast.ImportFrom) else []
            yield from (".".join([*source, alias.name]) for alias in node.names)


def list_own_imports(tree, trees):
    for name in list_imports(tree):
        if name.startswith("rikeras."):
            name = name.removeprefix("rikeras.")
            yield name if name in trees else name.rpartition(".")[0]


def test_imports_run_one_way_and_form_no_circle(trees):
    order, graph = ORDER.split(), {}
    for module, tree in trees.items():
        graph[module] = set(list_own_imports(tree, trees))
        for imported in graph[module]:
            assert order.index(imported.split(".")[0]) <= order.index(module.split(".")[0]), module
    graphlib.TopologicalSorter(graph).prepare()


def test_our_own_imports_stand_at_the_top(trees):
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                assert not [*list_own_imports(node, trees)], f"{module}.{node.name}"


def test_libraries_stay_in_their_places(trees):
    for module, tree in trees.items():
        packages = {name.split(".")[0] for name in list_imports(tree)}
        assert "tensorflow" not in packages or module.startswith(USE_TENSORFLOW), module
        assert "keras" not in packages or not module.startswith(("config", "io")), module
        assert "absl" not in packages or module == "config.parsing", module
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        assert not {"print", "tqdm"} & names or module.startswith("cli"), module


def test_nothing_outside_a_task_or_a_spec_compares_its_name(trees):
    owners = dict.fromkeys(MODEL_NAMES, "training.specs") | {x: f"tasks.{x}" for x in TASK_NAMES}
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare):
                words = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
                for word in words & set(owners):
                    is_of_maths = module.startswith("models") and word in MODEL_NAMES
                    assert is_of_maths or module.startswith(owners[word]), f"{module}:{node.lineno}"


def test_no_task_imports_another(trees):
    for module, tree in trees.items():
        if module.startswith("tasks.") and module != "tasks.registry":
            imported = {x.split(".")[1] for x in list_own_imports(tree, trees) if "tasks." in x}
            assert imported & set(TASK_NAMES) <= {module.split(".")[1]}, module


def test_the_help_offers_every_task():
    assert tuple(TASKS) == TASK_NAMES


def test_no_class_has_too_many_members(trees):
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                members = [x for x in node.body if not isinstance(x, ast.Expr)]
                assert len(members) <= MAX_MEMBERS, f"{module}.{node.name}"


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
