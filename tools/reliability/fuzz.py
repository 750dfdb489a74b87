"""Fuzz one of Spikelet's parsers with atheris. An input that breaks it is saved in the current folder."""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["spikelet", "spikelet_wire"]):
    from reliability import targets


def main() -> None:
    parser = argparse.ArgumentParser("tools/fuzz", description=__doc__)
    parser.add_argument("target", choices=targets.TARGETS)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    # libFuzzer ends the process itself, so the corpus is left for the system to clear.
    corpus = Path(tempfile.mkdtemp(prefix="spikelet-corpus-"))
    for number, seed in enumerate(targets.seeds(options.target)):
        (corpus / str(number)).write_bytes(seed)
    limits = [f"-max_total_time={options.seconds}", "-timeout=20", "-rss_limit_mb=2048", "-seed=1"]
    atheris.Setup([sys.argv[0], *limits, str(corpus)], targets.TARGETS[options.target])
    atheris.Fuzz()


if __name__ == "__main__":
    main()
