"""Tables as people save them."""

import re

import numpy as np
import pandas as pd
import pytest

from saved_forms import COUNTS, NAMES, TIME_S, VELOCITY, csv_text
from spikelet.errors import DataError
from spikelet.recordings import read
from spikelet.recordings.formats import text_layout

CLEAN = csv_text()
HEADER, BODY = CLEAN.split("\n", 1)
TABLE = pd.DataFrame(COUNTS, columns=NAMES).assign(vx=VELOCITY[:, 0], vy=VELOCITY[:, 1])
SPELLINGS = {
    "semicolons": csv_text(";"),
    "decimal commas": csv_text(";", ","),
    "tabs and decimal commas": csv_text("\t", ","),
    "spaces": csv_text("  "),
    "quoted decimal commas": '"' + csv_text('","', ",").replace("\n", '"\n"')[:-1],
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Monkey J, day 3\nExported,2024\n\n" + CLEAN,
    "padded title": "Session;3" + ";" * 10 + "\n" + ";" * 11 + "\n" + csv_text(";", ","),
    "separator hint": "sep=;\n" + csv_text(";"),
    "comments": "# rig 2\n# " + CLEAN,
    "row of units": f"{HEADER}\ns{',spikes' * 9},cm/s,cm/s\n{BODY}",
    "row of units with dashes": f"{HEADER}\ns{',-' * 9},cm/s,cm/s\n{BODY}",
    "row of dashes": f"{HEADER}\n-{',-' * 11}\n{BODY}",
    "empty rows": CLEAN.replace("\n0.1,", "\n\n,,,,,,,,,,,\n  \n0.1,") + "\n,,,\n",
    "case and spaces": HEADER.upper().replace(",", " , ") + "\n" + BODY.replace(",", ", "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "pandas index": TABLE.assign(time=TIME_S).to_csv(),
    "milliseconds": TABLE.assign(**{"Time (ms)": np.arange(240) * 50}).to_csv(index=False),
    "dates": TABLE.assign(time=pd.date_range("2024-01-02", periods=240, freq="50ms")).to_csv(index=False),
    "durations": TABLE.assign(time=pd.to_timedelta(TIME_S, "s")).to_csv(index=False),
}


@pytest.fixture
def table(tmp_path):
    def read_text(text, **options):
        (tmp_path / "day.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / "day.csv", **options)

    return read_text


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_ordinary_table_reads_as_a_clean_one(table, spelling):
    recording = table(SPELLINGS[spelling], targets="vx,vy")
    np.testing.assert_array_equal(recording.rates, COUNTS)
    np.testing.assert_allclose(recording.targets, VELOCITY, atol=1e-12)
    assert recording.bin_s == 0.05
    assert [name.lower() for name in recording.channel_names] == NAMES


def with_cell(text, column=2):
    rows = [row.split(",") for row in CLEAN.splitlines()]
    rows[5][column] = text
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_cell(""), "frame 4, channel ch2.*not a zero"),
        (with_cell("NaN"), "not a zero"),
        (with_cell("#N/A"), "not a zero"),
        (CLEAN + "12," + ",".join(["nan"] * 11), "not a zero"),
        (CLEAN + "12,1,2", "not a zero"),
        (with_cell("l"), "column ch2, row 5.*'l'"),
        (with_cell('"1,234"'), "thousands or a fraction"),
        (with_cell("1,2"), "uneven row"),
        (CLEAN.replace("\n0.0,", "\n#DIV/0!,"), "row 1 .*'#DIV/0!'"),
        (CLEAN.replace("-", "~"), "column vx, row 1 "),
        (with_cell("", 0), "timestamp of frame 4"),
        (csv_text(",", ","), "uneven row|semicolons"),
        (CLEAN.replace("ch2", "ch1"), "ch1.*Rename"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (HEADER, "no rows"),
        ("\n\n", "empty"),
        (TABLE.assign(time=np.arange(240) * 50).to_csv(index=False), "steps by 50.*--file-bin-ms"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", str(value)[-24:]),
)
def test_a_doubtful_table_gets_a_message_that_names_the_cause(table, text, message):
    with pytest.raises(DataError, match=message):
        table(text, targets="vx,vy")


def test_missing_behaviour_is_masked_and_its_bin_kept(table):
    recording = table(with_cell("n/a", 10), targets="vx,vy")
    assert len(recording) == len(COUNTS)
    assert np.argwhere(np.isnan(recording.targets)).tolist() == [[4, 0]]


def test_numbered_columns_are_a_header_and_not_a_frame(table):
    np.testing.assert_array_equal(table(pd.DataFrame(COUNTS).to_csv(index=False)).rates, COUNTS)
    np.testing.assert_array_equal(table(pd.DataFrame(COUNTS).to_csv()).rates, COUNTS)


def test_a_few_numbered_columns_never_become_a_frame(table):
    np.testing.assert_array_equal(
        table(pd.DataFrame(VELOCITY).to_csv(index=False), rates="0,1").rates, VELOCITY
    )
    with pytest.raises(DataError, match="0, 1, 2, which could be a header or a frame"):
        table(pd.DataFrame(COUNTS[:, :3]).to_csv(index=False))


def test_classes_keep_their_names_and_unlabelled_frames_are_left_out(table):
    labels = np.resize(["None", " left", "left ", ""], 240)
    recording = table(TABLE.assign(label=labels).to_csv(index=False))
    assert recording.labels.tolist() == ["None", "left", "left"] * 60
    assert recording.restarts.tolist() == [True, False, False] * 60


@pytest.mark.parametrize("header", ["", "direction\n"])
def test_labels_can_be_a_file_of_words(table, tmp_path, header):
    (tmp_path / "labels.csv").write_text(header + "up\ndown\n" * 120)
    assert table(CLEAN, labels=tmp_path / "labels.csv").labels.tolist() == ["up", "down"] * 120


def test_a_model_finds_its_columns_in_any_order_among_others(table):
    format = table(CLEAN, targets="vx,vy").format
    shuffled = TABLE[NAMES[::-1]].assign(ch10=7, note="x").rename(columns=str.upper)
    recording = table(shuffled.to_csv(index=False), like=format)
    np.testing.assert_array_equal(recording.rates, COUNTS)
    assert recording.targets is None


def test_a_gap_in_the_timestamps_is_a_restart(table):
    recording = table(TABLE.assign(time=TIME_S + (TIME_S >= 5)).to_csv(index=False))
    assert (np.flatnonzero(recording.restarts).tolist(), recording.bin_s) == ([0, 100], 0.05)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("unit,time\n1,0.5\n2,\n1,0.75\n", "spike 2 lacks its time"),
        ("wire,unit,time\n1,1,0.1\n1,2,0.4\n2,1,0.2\n2,2,0.3\n", "differ in wire.*--electrodes wire"),
    ],
)
def test_a_table_of_spikes_loses_and_merges_none(table, text, message):
    with pytest.raises(DataError, match=message):
        table(text, bin_ms=50)


def test_a_table_of_spikes_can_name_its_units_and_count_in_milliseconds(table):
    recording = table("time_ms;neuron\n120;a10\n30;a2\n49;a2\n50;a10\n", bin_ms=50)
    assert recording.rates.tolist() == [[2, 0], [0, 1], [0, 1]]
    assert recording.channel_names == ("unit a2", "unit a10")


def test_columns_without_a_usual_name_are_never_taken_for_channels(table):
    text = TABLE.set_axis([*"abcdefghi", "vx", "vy"], axis=1).to_csv(index=False)
    with pytest.raises(DataError, match=r"no rates under a usual name.*--rates"):
        table(text, targets="vx")
    np.testing.assert_array_equal(table(text, rates="*", targets="vx,vy").rates, COUNTS)


@pytest.mark.parametrize(
    ("cells", "decimal", "numbers"),
    [
        (["1", "2.5", "1.234", "-3e2"], ".", [1, 2.5, 1.234, -300]),
        (["1", "2,5", "1,234"], ",", [1, 2.5, 1.234]),
        (["1", "1 234", "1.234.567", "\N{MINUS SIGN}2"], ".", [1, 1234, 1234567, -2]),
        (["1", "", "NaN"], ".", [1, np.nan, np.nan]),
    ],
)
def test_a_row_of_numbers_is_read_by_the_rules_for_one(cells, decimal, numbers):
    np.testing.assert_array_equal(text_layout.parse_numbers(cells, decimal), numbers)


@pytest.mark.parametrize(
    ("cell", "decimal", "cause"), [("1.234", ",", "thousands"), ("1_2", ".", "not a number")]
)
def test_a_row_is_refused_for_a_cell_that_python_would_read(cell, decimal, cause):
    with pytest.raises(ValueError, match=cause):
        text_layout.parse_numbers(["1", cell], decimal)
