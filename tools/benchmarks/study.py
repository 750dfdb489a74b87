"""A folder of seeded, synthetic files such as a user has: recordings in several forms, and models."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import onnx
import pandas as pd
import scipy.io
from onnx import helper, numpy_helper
from sklearn.ensemble import ExtraTreesRegressor

import spikelet
from benchmarks import population
from spikelet import Recording

SESSIONS = [f"day{number}.npz" for number in range(10)]

_FITTED_FRAMES = 3000  # of the models that are only run
_UNITS = 48
_GATES = 3
_OPSET = 17


@dataclass(frozen=True)
class Study:
    recording: Recording  # day.npz
    labelled: Recording  # labelled.npz
    forest: Any  # fitted, and not compiled

    @classmethod
    def write(cls, folder: Path, channels: int, frames: int) -> "Study":
        recording = population.reaching(frames, channels)
        assert recording.targets is not None
        labelled = replace(recording, targets=None, labels=(recording.targets[:, 0] > 0).astype(int))
        _write_recordings(folder, recording, labelled)
        _write_network(folder / "gru.onnx", channels)
        early = recording[:_FITTED_FRAMES]
        forest = ExtraTreesRegressor(50, max_depth=10, max_features="sqrt", random_state=0)
        models = {
            "wiener": spikelet.train(early, "wiener"),
            "kalman": spikelet.train(early, "kalman"),
            "lda": spikelet.train(labelled[:_FITTED_FRAMES], "lda"),
            "gru": spikelet.compile(folder / "gru.onnx", early),
            "forest": spikelet.compile(forest.fit(early.rates, early.targets), early),
        }
        for name, model in models.items():
            model.save(folder / f"{name}.spk")
        return cls(recording, labelled, forest)


def _write_recordings(folder: Path, recording: Recording, labelled: Recording) -> None:
    def arrays(part: Recording) -> dict[str, Any]:
        behaviour = {"targets": part.targets} if part.labels is None else {"labels": part.labels}
        return {"rates": part.rates, "bin_s": part.bin_s, **behaviour}

    np.savez(folder / "day.npz", **arrays(recording))
    np.savez(folder / "labelled.npz", **arrays(labelled))
    for name, frames in zip(SESSIONS, np.array_split(np.arange(len(recording)), len(SESSIONS)), strict=True):
        np.savez(folder / name, **arrays(recording[frames]))
    doubles = arrays(recording) | {"rates": recording.rates.astype(float)}
    scipy.io.savemat(folder / "day.mat", doubles)
    with h5py.File(folder / "day.h5", "w") as file:
        file.update(doubles)
    table = pd.DataFrame(recording.rates).add_prefix("ch")
    table.join(pd.DataFrame(recording.targets).add_prefix("targets_")).to_csv(folder / "day.csv", index=False)


def _write_network(path: Path, channels: int) -> None:
    """A GRU and a readout, with random weights."""
    random = np.random.default_rng(0)
    shapes = {"W": (1, _GATES * _UNITS, channels), "R": (1, _GATES * _UNITS, _UNITS), "readout": (_UNITS, 2)}
    weights = [
        numpy_helper.from_array(random.normal(0, max(shape) ** -0.5, shape).astype(np.float32), name)
        for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("GRU", ["rates", "W", "R"], ["states"], hidden_size=_UNITS, linear_before_reset=1),
        helper.make_node("MatMul", ["states", "readout"], ["velocity"]),
    ]
    rates = helper.make_tensor_value_info("rates", onnx.TensorProto.FLOAT, ["time", 1, channels])
    velocity = helper.make_tensor_value_info("velocity", onnx.TensorProto.FLOAT, ["time", 1, 1, 2])
    graph = helper.make_graph(nodes, "gru", [rates], [velocity], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)]), path)
