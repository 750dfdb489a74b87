"""From a float graph to a fixed-point program that is proved safe, and the interpreter that defines it."""

from typing import TYPE_CHECKING

from spikelet.lazy import lazy_names

if TYPE_CHECKING:
    from spikelet.compiler.combination import combine
    from spikelet.compiler.compiling import compile_graph
    from spikelet.compiler.model import Data, Model, as_model
    from spikelet.compiler.settings import Tuning
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "combination": ["combine"],
            "compiling": ["compile_graph"],
            "model": ["Data", "Model", "as_model"],
            "settings": ["Tuning"],
        },
    )

__all__ = ["Data", "Model", "Tuning", "as_model", "combine", "compile_graph"]
