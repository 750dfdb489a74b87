"""No wrong output reaches the user."""

import numpy as np
import pytest

from reliability import decoders, picos, streams, wires
from spikelet.board import Restarted, Statistics, stream
from spikelet.board.ports import TIMEOUT_S
from spikelet.errors import BoardError
from spikelet.live import open_sink, replay
from spikelet_wire import frames

MODEL = decoders.wiener()
RECORDING = decoders.counts(40)
EXPECTED = MODEL.predict(RECORDING, fixed=True)

FAULTS = {
    "flip": lambda byte: bytes([byte ^ 0x10]),
    "unmark": lambda byte: bytes([byte ^ 0x80 if byte != 0x83 else 0]),
    "drop": lambda byte: b"",
    "repeat": lambda byte: bytes([byte, byte]),
    "false start": lambda byte: bytes([frames.RATES, 0x9F, 0x80, byte]),
}


def once(damage):
    pending = [damage]
    return lambda data: pending.pop()(data) if pending and data else data


def rebooting_at(wire, *writes):
    count = iter(range(10**9))

    def reboot(data):
        if next(count) in writes:
            wire.far_end.device.reset()
        return data

    return reboot


def test_every_answer_through_heavy_noise_is_the_interpreters(clock):
    board, wire = wires.simulated(MODEL)
    wire.to_board, wire.to_host = wires.Noise(1, 200), wires.Noise(2, 200)
    live, replayed = streams.through_noise(board, MODEL, 8000, block=500)
    assert (live.wrong, replayed.wrong, replayed.lost) == (0, 0, 0)
    assert 100 < live.lost < sum(wire.to_board.faults.values())


def test_every_answer_through_noise_on_the_pico_is_the_interpreters(pico):
    picos.boot(pico)
    with wires.wired(pico.port, wires.Noise(1, 400), wires.Noise(2, 400)) as board:
        live, replayed = streams.through_noise(board, MODEL, 200, block=100)
        assert board.session.recoveries > 5
    assert (live.wrong, replayed.wrong, replayed.lost) == (0, 0, 0)


@pytest.mark.parametrize("direction", ["to_board", "to_host"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_byte_costs_at_most_its_frame_and_one_timeout(clock, direction, fault):
    board, wire = wires.simulated(MODEL)
    board.answer(RECORDING.rates[0])
    for place in range(15):

        def damage(data, place=place):
            at = place % len(data)
            return data[:at] + FAULTS[fault](data[at]) + data[at + 1 :]

        setattr(wire, direction, once(damage))
        began, outcome = clock.now, streams.Outcome()
        streams.check(board, MODEL, streams.live(RECORDING[:4], MODEL), RECORDING[:4], outcome)
        assert outcome.wrong == 0
        assert outcome.lost <= (direction == "to_board")
        assert clock.now - began < 1.01 * TIMEOUT_S


@pytest.mark.parametrize("flipped", [0, 1, 2, 3])
def test_a_repeated_frame_is_never_applied_twice_even_with_its_kind_damaged(clock, flipped):
    board, wire = wires.simulated(MODEL)
    board.answer(RECORDING.rates[0])
    wire.to_board = lambda data: data + bytes([data[0] ^ flipped]) + data[1:]
    assert np.array_equal(decoders.answers(board, RECORDING), EXPECTED)


def test_a_lost_frame_is_counted_and_marked_and_not_filled_in(clock, tmp_path):
    board, wire = wires.simulated(MODEL)
    statistics, source = Statistics(), streams.live(RECORDING[:3], MODEL)
    with open_sink(tmp_path / "out.csv", source, MODEL.output_names, None) as sink:
        for sample, answer in stream(board, source, statistics):
            sink.write(sample, answer)
            wire.to_board = once(lambda data: b"") if sample.frame == 0 else bytes
    assert (tmp_path / "out.csv").read_text().splitlines()[2] == "1,,,,1"
    assert (statistics.sent, statistics.lost) == (3, 1)


def test_a_file_ends_with_the_same_output_after_reboots_with_its_tuning_kept(clock):
    board, wire = wires.simulated(MODEL)
    board.tune(gain=2, smoothing=0.8)
    clean = [answer.values for _, answer in stream(board, replay(RECORDING, MODEL.format, fast=True))]
    wire.to_board, statistics = rebooting_at(wire, 10, 12, 14, 20, 60), Statistics()
    source = replay(RECORDING, MODEL.format, fast=True)
    assert np.array_equal([answer.values for _, answer in stream(board, source, statistics)], clean)
    assert statistics.reboots >= 3


def test_a_live_stream_loses_one_frame_to_a_reboot_and_starts_afresh(clock):
    board, wire = wires.simulated(MODEL)
    board.answer(RECORDING.rates[0])
    wire.to_board, outcome = rebooting_at(wire, 10), streams.Outcome()
    streams.check(board, MODEL, streams.live(RECORDING, MODEL), RECORDING, outcome)
    assert outcome == streams.Outcome(frames=40, lost=1, wrong=0, reboots=1)


def test_decode_says_that_the_board_restarted(clock):
    board, wire = wires.simulated(MODEL)
    board.decode(RECORDING.rates[5])
    wire.far_end.device.reset()
    with pytest.raises(Restarted):
        board.decode(RECORDING.rates[6])
    assert np.array_equal(board.decode(RECORDING.rates[0]), EXPECTED[0])


def test_a_board_that_now_runs_another_model_is_never_mistaken_for_the_old_one(clock):
    board, wire = wires.simulated(MODEL)
    board.decode(RECORDING.rates[0])
    wires.board_on(wire).flash(decoders.wiener(1))
    for _ in range(2):
        with pytest.raises(BoardError, match="another model"):
            board.decode(RECORDING.rates[1])


def test_an_abandoned_frames_answer_never_passes_for_the_next(clock):
    board, wire = wires.simulated(MODEL)
    board.decode(RECORDING.rates[0])

    def ctrl_c_after_sending(data):
        wire.far_end.write(data)
        raise KeyboardInterrupt

    wire.to_board = once(ctrl_c_after_sending)
    with pytest.raises(KeyboardInterrupt):
        board.decode(RECORDING.rates[1])
    assert np.array_equal(board.decode(RECORDING.rates[2]), EXPECTED[2])


def test_an_answer_from_before_an_outage_never_passes_for_the_next(clock):
    board, wire = wires.simulated(MODEL)
    board.decode(RECORDING.rates[0])
    wire.to_host = lambda data: b""
    with pytest.raises(BoardError):
        board.decode(RECORDING.rates[1])
    wire.to_host = bytes
    assert np.array_equal(board.decode(RECORDING.rates[2]), EXPECTED[2])


def test_a_stream_goes_past_the_tickets_wrap(monkeypatch):
    monkeypatch.setattr("secrets.randbelow", lambda bound: bound - 100 * frames.TICKET_STEP)
    figures = streams.soak(400, block=100)
    assert (figures["wrong"], figures["ticket_wraps"]) == (0, 1)
