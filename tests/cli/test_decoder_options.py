import json
from typing import Annotated

import numpy as np
from typer.testing import CliRunner

from populations import reaching
from spikelet import Model
from spikelet.cli import application
from spikelet.decoders import REGRESSORS
from spikelet.decoders.base import Regressor, affine


class Scaled(Regressor):
    def __init__(
        self, first_factor: Annotated[float, "Multiplies channel zero."] = 1.0, flipped: bool = False
    ):
        self.first_factor, self.flipped = first_factor, flipped

    def _fit(self, rates, targets, age):
        self.coef_ = self.first_factor * (-1) ** self.flipped * np.eye(2, rates.shape[1])

    def _operations(self):
        return [affine(self.coef_)]


def test_a_new_decoders_options_reach_the_command_line_from_its_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(REGRESSORS, "scaled", Scaled)
    data = reaching()
    np.savez("a.npz", rates=data.rates, targets=data.targets, bin_s=0.05)
    assert (
        "Multiplies channel zero"
        in CliRunner().invoke(application(), "train --help", env={"COLUMNS": "200"}).stdout
    )
    command = "train a.npz --decoder scaled --first-factor 2.5 --flipped --force --json -o a.spk"
    printed = CliRunner().invoke(application(), command, catch_exceptions=False).stdout
    assert json.loads(printed)["settings"]["first_factor"] == 2.5
    assert (Model.load("a.spk").predict(data)[:, 0] == -2.5 * data.rates[:, 0]).all()
