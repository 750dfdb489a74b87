"""The operations that decoders are made of. Each file holds one, in float and as integer layers.

A model file can hold only the types in the two unions here, and the kernels' lowering must cover `Layer`.
"""

from spikelet.compiler.accumulate import Accumulate, Constant
from spikelet.compiler.class_columns import NO_CLASS
from spikelet.compiler.operations.activation import Function, FunctionName, Lookup
from spikelet.compiler.operations.affine import Affine, Matrix
from spikelet.compiler.operations.choose import Choose, FixedChoose
from spikelet.compiler.operations.elementwise import Add, Blend, FixedBlend, Multiply
from spikelet.compiler.operations.filters import Feedback, FixedFeedback, Smooth
from spikelet.compiler.operations.forest import FixedForest, Forest
from spikelet.compiler.operations.history import Delay, History, Taps
from spikelet.compiler.operations.lag import FixedLag, Lag
from spikelet.compiler.operations.product import ONE, FixedProduct, Product
from spikelet.compiler.operations.routing import FixedJoin, FixedSelect, Join, Select
from spikelet.compiler.operations.softmax import Gaps, Shares, Softmax
from spikelet.compiler.operations.state import FixedState, State
from spikelet.compiler.operations.window import FixedWindow, Window
from spikelet.compiler.rescale import Rescale

Operation = (
    Add
    | Affine
    | Blend
    | Choose
    | Feedback
    | Forest
    | Function
    | History
    | Join
    | Lag
    | Multiply
    | Product
    | Select
    | Smooth
    | Softmax
    | State
    | Window
)

Layer = (
    Accumulate
    | Constant
    | Delay
    | FixedBlend
    | FixedChoose
    | FixedFeedback
    | FixedForest
    | FixedJoin
    | FixedLag
    | FixedProduct
    | FixedSelect
    | FixedState
    | FixedWindow
    | Gaps
    | Lookup
    | Matrix
    | Rescale
    | Shares
    | Taps
)

__all__ = [
    "NO_CLASS",
    "ONE",
    "Accumulate",
    "Add",
    "Affine",
    "Blend",
    "Choose",
    "Constant",
    "Delay",
    "Feedback",
    "FixedBlend",
    "FixedChoose",
    "FixedFeedback",
    "FixedForest",
    "FixedJoin",
    "FixedLag",
    "FixedProduct",
    "FixedSelect",
    "FixedState",
    "FixedWindow",
    "Forest",
    "Function",
    "FunctionName",
    "Gaps",
    "History",
    "Join",
    "Lag",
    "Layer",
    "Lookup",
    "Matrix",
    "Multiply",
    "Operation",
    "Product",
    "Rescale",
    "Select",
    "Shares",
    "Smooth",
    "Softmax",
    "State",
    "Taps",
    "Window",
]
