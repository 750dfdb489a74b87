"""Classes as people type them: "Left" and "left " are one, and so are 3 and "3"."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from spikelet.arrays import Array, Bools
from spikelet.recordings.recording import Label
from spikelet.recordings.values import as_text
from spikelet.recordings.variables import name_key


def as_classes(values: Array) -> tuple[Array, Bools]:
    """Labels as integers or trimmed text wherever they are that, and which of them are missing."""
    if values.dtype.kind in "USO":
        text = as_text(values)
        commonest_first = [label for label, _ in Counter(text.tolist()).most_common()]
        return respelled(text, commonest_first).astype(str), np.isin(text, ("", "nan", "NaN"))
    missing = ~np.isfinite(values)
    whole = not missing.any() and (values == np.rint(values)).all()
    return values.astype(np.int64 if whole else float), missing


def respelled(labels: Array, classes: Sequence[Label]) -> Array:
    """Each label as the first of `classes` that it matches, or else as it is."""
    spellings = {_key(label): label for label in reversed(classes)}
    found = {label: spellings.get(_key(label), label) for label in set(labels.tolist())}
    return np.array([found[label] for label in labels.tolist()], dtype=object)


def _key(label: Label) -> Label:
    """A single letter keeps its case, as "a" and "A" are two classes in handwriting."""
    if not isinstance(label, str):
        return label
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label):
        return int(label)
    return name_key(label) if len(label) > 1 else label
