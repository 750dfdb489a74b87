import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import spikelet
from populations import choosing, reaching
from spikelet.reporting import assessment


class Page(HTMLParser):
    """A written page: its elements, its text, and the text within each of its figures."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.text, self.figures = html, [], "", {}
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes := dict(attributes)))
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.figures[attributes["alt"]] = [text.text for text in svg.findall(".//{*}text")]

    def handle_data(self, data):
        self.text += f" {data}"


@pytest.fixture(autouse=True)
def _only_the_pico(monkeypatch):
    """Building for every CPU would double the time of these tests."""
    monkeypatch.setattr(assessment, "CPUS", ["m0plus"])


@pytest.fixture(scope="session")
def parse():
    return Page


@pytest.fixture
def page_of(tmp_path):
    def write(model, data, **options):
        spikelet.report(model, data, tmp_path / "report.html", **options)
        return Page((tmp_path / "report.html").read_text(encoding="utf-8"))

    return write


@pytest.fixture(scope="session")
def cursor():
    return spikelet.train(reaching(1000), "wiener", history=3)


@pytest.fixture(scope="session")
def chooser():
    return spikelet.train(choosing(), "kmeans")
