"""From a recording to a model: fitting, validating, choosing among decoders, and recalibrating."""

from typing import TYPE_CHECKING

from spikelet.lazy import lazy_names

if TYPE_CHECKING:
    from spikelet.training.comparison import compare
    from spikelet.training.fitting import train
    from spikelet.training.recalibration import recalibrate
    from spikelet.training.user_models import compile
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "comparison": ["compare"],
            "fitting": ["train"],
            "recalibration": ["recalibrate"],
            "user_models": ["compile"],
        },
    )

__all__ = ["compare", "compile", "recalibrate", "train"]
