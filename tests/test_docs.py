"""The docs' Python examples run, their links lead somewhere, and their flags exist."""

import re

import pytest

from rikeras.cli.flags import describe_flags, parse_flags
from rikeras.cli.main import COMMANDS
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "saved_models/README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_examples_run(page, in_tmp_path):
    examples = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    exec(compile("\n".join(examples), page.name, "exec"), {})


@each_page
def test_links_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@each_page
def test_commands_and_flags_are_real(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text("utf-8")
    for name, arguments in re.findall(r"^rikeras (\w+) ([^#>\n]*)", text, re.MULTILINE):
        _, paths = parse_flags(arguments.split(), COMMANDS[name].config)
        assert bool(paths) == (name == "predict")
    known = "".join(describe_flags(command.config) for command in COMMANDS.values())
    known = known.replace("--[no]", "--no") + known.replace("[no]", "")
    known += "--flagfile: --help: --rows:"
    for flag in re.findall(r"`(--\w+)[`=]", text):
        assert f"{flag}:" in known
