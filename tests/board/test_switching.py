"""A model is staged and switched to while frames go on being answered."""

import dataclasses
import itertools
import time

import numpy as np
import pytest

from reliability import decoders, installs, picos, switches, wires
from spikelet.board import Restarted, bundle, connect, stream
from spikelet.board.staging import Staging
from spikelet.compiler import Tuning, compile_graph
from spikelet.compiler.graph import Graph
from spikelet.compiler.operations import Affine, History
from spikelet.errors import BoardError
from spikelet.live import replay
from spikelet.simulator.filesystem import Filesystem
from spikelet_wire import frames

OLD, NEW = decoders.wiener(), decoders.wiener(1)
RECORDING = decoders.counts(2000)


@pytest.fixture(scope="module")
def faster():
    """Its outputs, and so its integer settings, are on ten times the scale."""
    weights = np.random.default_rng(0).normal(0, 6, (2, 16))
    return compile_graph(Graph(Affine(weights, np.zeros(2))), decoders.counts(500), decoder="ole", bits=16)


def expected(switched_at, frames, new=NEW, tuning=None):
    parts = (OLD, RECORDING[:switched_at]), (new, RECORDING[switched_at:frames])
    return np.vstack([model.predict(part, fixed=True, tuning=tuning) for model, part in parts])


def top_speed(board):
    return np.linalg.norm(decoders.answers(board, RECORDING[:20]), axis=1).max()


@pytest.mark.parametrize("link", ["console", "usb"])
def test_twenty_frames_a_second_go_on_through_a_stage_and_a_switch_on_the_pico(pico, link):
    picos.boot(pico, link)
    with picos.plugged_in(pico), connect() as board:
        found = switches.stream_through_switch(board, OLD, NEW, Tuning(gain=2))
    assert (found.lost, found.wrong) == (0, 0)
    assert found.frames_while_staging > 1
    pico.power_cycle()
    with picos.plugged_in(pico), connect() as board:
        assert decoders.decodes_as(board, NEW)
    assert len(picos.files(pico)) == 5


def test_a_board_that_another_version_flashed_is_not_given_a_file_that_it_could_misread(monkeypatch):
    with connect("sim") as board:
        board.flash(OLD)
        monkeypatch.setattr(bundle, "runtime_file", lambda *_: b"a later runtime")
        with pytest.raises(BoardError, match="Another version of Spikelet flashed this board"):
            board.stage(NEW)
        assert decoders.decodes_as(board, OLD)


def test_switching_again_and_again_leaks_no_ram_on_the_pico(pico):
    main = "import gc, spikelet_device as d\nfree = []\n"
    picos.boot(
        pico, main=main + "d.run(on_output=id, on_switch=lambda: free.append(gc.collect() or gc.mem_free()))"
    )
    with connect(pico.port) as board:
        for model in [NEW, OLD] * 2:
            board.stage(model)
            board.switch()
            assert decoders.decodes_as(board, model, 2)
    assert int(picos.run(pico, "print(free[1] - free[3])")) < 1000


@pytest.mark.parametrize("limiter", ["board", "host"])
def test_a_speed_limit_keeps_its_meaning_on_a_model_of_another_scale(faster, limiter):
    board, wire = wires.simulated(OLD)
    (board if limiter == "host" else wire.far_end.device.runtime.load()).tune(speed_limit=20)
    board.stage(faster)
    board.switch()
    assert top_speed(board) == pytest.approx(20, rel=0.05)
    wire.far_end.device.runtime.load().tune(speed_limit=10)  # the program's object is the new decoder
    assert top_speed(board) == pytest.approx(10, rel=0.05)


def test_callbacks_that_could_misread_the_new_scales_are_told_or_the_model_is_refused(pico, faster):
    main = """
import spikelet_device
decoder, scales, seen = spikelet_device.load(), [], []
def read_scales(): scales.append(decoder.describe()["output_scale"][0])
read_scales()
spikelet_device.run(on_output=lambda outputs: seen.append(outputs[0] * scales[-1]){})
"""
    picos.boot(pico, main=main.format(""))
    with connect(pico.port) as board, pytest.raises(BoardError, match="on_switch"):
        board.stage(faster)
    picos.boot(pico, main=main.format(", on_switch=read_scales"))
    with connect(pico.port) as board:
        board.stage(faster)
        board.switch()
        answer = board.decode(RECORDING.rates[1])[0] - faster.interface.outputs.offset[0]
        board.messages()
    assert float(picos.run(pico, "print(*seen)")) == pytest.approx(answer, rel=1e-4)
    stepped = picos.run(pico, f"decoder.restart(); print(decoder.step({RECORDING.rates[1].tobytes()})[0])")
    assert int(stepped) * faster.interface.outputs.scale[0] == pytest.approx(answer)


def test_a_model_that_does_not_fit_beside_the_old_one_is_refused_at_once(pico):
    hold = "gc.collect(); held = bytearray(gc.mem_free() - 12_000)"
    picos.boot(pico, main=f"import gc, spikelet_device as d; d.load(); {hold}; d.run()")
    weights = np.random.default_rng(0).normal(0, 1, (2, 16 * 400))
    graph = Graph(History(400, np.ones(16)), Affine(weights, np.zeros(2)))
    new = compile_graph(graph, decoders.counts(500), decoder="wiener", bits=8)
    with connect(pico.port) as board:
        with pytest.raises(BoardError, match=r"RAM cannot hold both decoders: this one needs \d+ KB"):
            board.stage(new)
        assert decoders.decodes_as(board, OLD)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [(decoders.wiener(channels=17), "its channels"), (decoders.classifier(), "outputs and classes")],
)
def test_a_model_with_other_columns_is_refused_at_once(model, complaint):
    board, _ = wires.simulated(OLD)
    with pytest.raises(BoardError, match=complaint):
        board.stage(model)
    with pytest.raises(BoardError, match="No model is staged"):
        board.switch()


def test_a_kernel_that_answers_wrongly_or_a_full_disk_leaves_the_old_decoder_and_no_file(monkeypatch):
    disk = Filesystem()
    board, _ = wires.simulated(OLD, disk)
    before, build = disk.entries, bundle.build
    monkeypatch.setattr(bundle, "build", lambda model, *rest, **options: build(decoders.wiener(2), *rest))
    board.stage(NEW)
    with pytest.raises(BoardError, match="wrong answer to a test frame"):
        board.switch()
    assert disk.entries == before
    disk.size = 4096 * (1 + sum(len(content or b"") // 4096 + 1 for content in before.values()))
    with pytest.raises(BoardError, match="filesystem is full"):
        board.stage(NEW).result()
    assert disk.entries == before
    assert decoders.decodes_as(board, OLD)


def test_a_power_cut_at_any_write_leaves_one_whole_decoder(clock):
    disk, states = Filesystem(), []
    board, _ = wires.simulated(OLD, disk)
    change = disk.change
    disk.change = lambda *arguments: (change(*arguments), states.append(disk.entries))
    board.stage(NEW)
    board.switch()
    found = []
    for state in states:
        after = Filesystem()
        after.entries = state
        found.append(installs.running(wires.simulated(None, after)[0], OLD, NEW))
    assert [model for model, _ in itertools.groupby(found)] == [OLD, NEW]


@pytest.mark.parametrize("reset_first", [True, False])
def test_a_reset_around_the_switch_leaves_host_and_board_agreed(clock, monkeypatch, faster, reset_first):
    board, wire = wires.simulated(OLD)
    board.tune(speed_limit=5)
    board.stage(faster).result()
    device, switch = wire.far_end.device, Staging.switch
    if reset_first:
        device.reset()
        with pytest.raises(BoardError, match="Stage it again"):
            board.switch()
    else:
        monkeypatch.setattr(Staging, "switch", lambda staging: (switch(staging), device.reset()))
        board.switch()
    with pytest.raises(Restarted):
        board.decode(RECORDING.rates[0])
    assert board.session.digest == (OLD if reset_first else faster).digest
    assert top_speed(board) == pytest.approx(5, rel=0.1)


def test_a_noisy_link_stages_the_model_whole(clock):
    board, wire = wires.simulated(OLD)
    board.decode(RECORDING.rates[0])
    noise = wires.Noise(1, 1500)
    wire.to_board, wire.to_host = (
        lambda data: noise(data).replace(b"\x03", frames.FILLER),
        wires.Noise(2, 200),
    )
    board.stage(NEW)
    board.switch()
    assert sum(noise.faults.values()) > 2
    assert decoders.decodes_as(board, NEW)


def steered(lines, frames, notes, pause_s=0.0):
    board, _ = wires.simulated(OLD)
    source = replay(RECORDING[:frames], OLD.format, fast=True)

    def samples(plain=source.samples):
        for sample in plain:
            time.sleep(0 if any("Switched" in note for note in notes) else pause_s)
            yield dataclasses.replace(sample, commands=lines.get(sample.frame, ()))

    answers = stream(board, dataclasses.replace(source, samples=samples()), notify=notes.append)
    return np.array([answer.values for _, answer in answers])


def test_lines_tune_stage_and_switch_at_their_own_frames(tmp_path):
    NEW.save(path := tmp_path / "day 2.spk")
    notes = []
    lines = {0: ("tune Gain=2, speed-limit=9",), 2: (f"stage {path}",), 9: ("switch",)}
    assert np.array_equal(steered(lines, 20, notes), expected(9, 20, tuning=Tuning(gain=2, speed_limit=9)))
    assert notes[-1] == f"Switched to {path} from frame 9."


def test_a_line_that_names_a_model_switches_once_it_is_ready(tmp_path):
    NEW.save(path := tmp_path / "day2.spk")
    notes = []
    answers = steered({1: (f"switch {path}",)}, 2000, notes, pause_s=0.02)
    switched_at = int(notes[0].split()[-1].rstrip("."))
    assert switched_at > 1
    assert np.array_equal(answers, expected(switched_at, 2000))


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        (("tune gain 2",), "name=value"),
        (("tune speed=2",), "speed_limit"),
        (("tune gain=99",), "below 16"),
        (("switch",), "No model is staged"),
        (("stage",), "Name the model"),
        (("stage missing.spk", "switch"), "missing.spk"),
    ],
)
def test_a_wrong_line_is_reported_and_the_stream_goes_on(lines, complaint):
    notes = []
    assert np.array_equal(steered({2: lines}, 6, notes), OLD.predict(RECORDING[:6], fixed=True))
    (note,) = notes
    assert complaint in note


@pytest.mark.parametrize(("bin_s", "warned"), [(0.05, False), (0.01, True)])
def test_a_stream_says_at_once_if_an_esp32s_uart_cannot_keep_pace(bin_s, warned):
    recording = dataclasses.replace(decoders.counts(500), bin_s=bin_s)
    model = compile_graph(Graph(Affine(np.ones((2, 16)), np.zeros(2))), recording, decoder="ole", bits=16)
    board, wire = wires.simulated(model)
    wire.far_end.device.machine = "Generic ESP32 module with ESP32"
    wire.far_end.device.reset()
    notes = []
    list(stream(board, replay(recording[:3], model.format, fast=True), notify=notes.append))
    assert ["UART console" in note for note in notes] == [True] * warned
