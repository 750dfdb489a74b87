"""Installs on the emulated Pico, with the power cut at every flash operation."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

from reliability import decoders
from reliability.picos import files, fill, flash, free_a_block, write
from rigs.flash import power_cuts
from rigs.pico import Pico
from spikelet.board import Board, bundle, connect
from spikelet.compiler import Model
from spikelet.errors import BoardError

NOTES = b"The user's own file.\n" * 30


@contextmanager
def earlier_release() -> Iterator[None]:
    """What is flashed meanwhile has another loader and another runtime."""
    source_of = bundle.source_of
    with mock.patch.object(bundle, "source_of", lambda path: source_of(path) + "\nEARLIER = True\n"):
        yield


def running(board: Board, *models: Model | None) -> Model | None:
    """Which of the models the board answers as, bit for bit. None stands for having no decoder."""
    try:
        digest = board.session.digest
    except BoardError as error:
        if None in models and "has no decoder" in str(error):
            return None
        raise
    (model,) = [model for model in models if model and model.digest == digest]
    assert decoders.decodes_as(board, model), "the board gives wrong answers"
    return model


def first_install(pico: Pico, new: Model) -> Iterator[bytes]:
    write(pico, "notes.txt", NOTES)
    return _cuts_of_flashing(pico, new)


def upgrade(pico: Pico, new: Model) -> Iterator[bytes]:
    write(pico, "notes.txt", NOTES)
    with earlier_release():
        flash(pico, decoders.wiener())
    return _cuts_of_flashing(pico, new)


def full_filesystem(pico: Pico, new: Model) -> Iterator[bytes]:
    """Frees a block at a time until the install just fits. Each refusal must leave the board as it was."""
    write(pico, "notes.txt", NOTES)
    flash(pico, decoders.wiener())
    fill(pico)
    refusals = 0
    while True:
        before = files(pico)
        try:
            cuts = _cuts_of_flashing(pico, new)
            break
        except BoardError as error:
            assert "delete some files" in str(error), error  # noqa: PT017
            assert files(pico) == before, "a refused install changed the files"
        refusals += 1
        free_a_block(pico)
    assert refusals, "the filesystem was not full"
    return cuts


def _cuts_of_flashing(pico: Pico, new: Model) -> Iterator[bytes]:
    before = pico.flash_image()
    pico.flash_journal()  # empties it
    flash(pico, new)
    return power_cuts(before, pico.flash_journal())


def survives(pico: Pico, image: bytes, old: Model | None, new: Model) -> tuple[str, list[str]]:
    """Power up from a cut. Returns which decoder answers, and the files."""
    pico.power_cycle(image)
    with connect(pico.port) as board:
        found = running(board, old, new)
    listing = files(pico)
    assert f"/notes.txt {zlib.crc32(NOTES)}" in listing, "the user's file changed"
    return "new" if found is new else "old", listing


def takes_next_flash(pico: Pico, model: Model) -> None:
    flash(pico, model)
    pico.power_cycle()
    with connect(pico.port) as board:
        assert board.session.digest == model.digest


SCENARIOS: dict[str, Callable[[Pico, Model], Iterator[bytes]]] = {
    "first": first_install,
    "upgrade": upgrade,
    "full": full_filesystem,
}


def cut_everywhere(scenario: str) -> dict[str, int]:
    """Every cut is booted and decoded with. The next flash is tried on each set of files that cuts leave."""
    old, new = None if scenario == "first" else decoders.wiener(), decoders.wiener(1)
    tally: Counter[str] = Counter()
    seen = set()
    with Pico() as pico:
        for image in SCENARIOS[scenario](pico, new):
            found, listing = survives(pico, image, old, new)
            assert found == "new" or not tally["new"], "the old decoder came back"
            tally.update(["cuts", found])
            if tuple(listing) not in seen:
                seen.add(tuple(listing))
                takes_next_flash(pico, decoders.wiener(2))
                tally["next_flashes"] += 1
    return dict(tally)
