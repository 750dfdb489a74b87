"""Every option that a message or the manual names is one that a command has."""

import ast
import re
from pathlib import Path

import pytest
from typer import Context
from typer.main import get_command

import spikelet
from populations import choosing, reaching
from spikelet.cli import application
from spikelet.decoders import CLASSIFIERS, REGRESSORS

ROOT = Path(__file__).parents[2]
SPIKELET = get_command(application())
OPTIONS = {
    name: {
        flag
        for parameter in command.get_params(Context(command))
        for flag in parameter.opts + parameter.secondary_opts
    }
    for name, command in {"": SPIKELET, **SPIKELET.commands}.items()
}
EVERY_OPTION = set().union(*OPTIONS.values(), ["--help"])


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def strings_in(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def test_every_option_in_the_source_exists():
    sources = [path for folder in ("host", "device", "shared") for path in (ROOT / folder).rglob("*.py")]
    named = {(path.name, flag) for path in sources for text in strings_in(path) for flag in options_in(text)}
    assert len(named) > 50
    assert {(name, flag) for name, flag in named if flag not in EVERY_OPTION} == set()


def test_every_command_in_the_source_or_the_manual_has_the_options_that_it_is_shown_with():
    texts = [page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    texts += [text for path in (ROOT / "host").rglob("*.py") for text in strings_in(path)]
    shown = re.findall(r"spikelet (\w+) ([^`|\n]*)", "\n".join(texts).replace("\\\n", ""))
    assert len(shown) > 30
    for command, rest in shown:
        if command in OPTIONS:
            assert options_in(rest) <= OPTIONS[command] | {"--help"}, f"spikelet {command} {rest}"


@pytest.mark.parametrize(
    ("name", "data"),
    [*((name, reaching) for name in REGRESSORS), *((name, choosing) for name in CLASSIFIERS)],
)
def test_every_option_that_a_decoder_offers_exists(name, data):
    foreign_setting = {"clusters": 3} if name != "kmeans" else {"degree": 2}
    with pytest.raises(spikelet.SpikeletError, match="does not apply") as refusal:
        spikelet.train(data(), name, **foreign_setting)
    assert options_in(str(refusal.value)) <= OPTIONS["train"]
