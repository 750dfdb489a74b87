"""Decoders and features as scikit-learn estimators. Once fitted, each gives its graph by `to_graph()`."""

from typing import TYPE_CHECKING

from spikelet.lazy import lazy_names

if TYPE_CHECKING:
    from spikelet.decoders.basis import RBF, Polynomial
    from spikelet.decoders.discriminants import LDA, SVM
    from spikelet.decoders.features import PCA, PPCA, FactorAnalysis, Smoothing, SoftScale, SquareRoot
    from spikelet.decoders.gru import GRU, GRUClassifier
    from spikelet.decoders.kalman import Kalman
    from spikelet.decoders.kmeans import KMeans
    from spikelet.decoders.lagged import Lagged
    from spikelet.decoders.likelihood import Gaussian, Poisson
    from spikelet.decoders.linear import OLE, Wiener
    from spikelet.decoders.mlp import MLP, MLPClassifier
    from spikelet.decoders.perceptron import Perceptron, PerceptronClassifier
    from spikelet.decoders.place_filter import PlaceFilter
    from spikelet.decoders.population_vector import PopulationVector
    from spikelet.decoders.registry import CLASSIFIERS, REGRESSORS
    from spikelet.decoders.tuning_curves import TuningCurves, fit_tuning
else:
    __getattr__ = lazy_names(
        __name__,
        {
            "basis": ["RBF", "Polynomial"],
            "discriminants": ["LDA", "SVM"],
            "features": ["PCA", "PPCA", "FactorAnalysis", "Smoothing", "SoftScale", "SquareRoot"],
            "gru": ["GRU", "GRUClassifier"],
            "kalman": ["Kalman"],
            "kmeans": ["KMeans"],
            "lagged": ["Lagged"],
            "likelihood": ["Gaussian", "Poisson"],
            "linear": ["OLE", "Wiener"],
            "mlp": ["MLP", "MLPClassifier"],
            "perceptron": ["Perceptron", "PerceptronClassifier"],
            "place_filter": ["PlaceFilter"],
            "population_vector": ["PopulationVector"],
            "registry": ["CLASSIFIERS", "REGRESSORS"],
            "tuning_curves": ["TuningCurves", "fit_tuning"],
        },
    )

__all__ = [
    "CLASSIFIERS",
    "GRU",
    "LDA",
    "MLP",
    "OLE",
    "PCA",
    "PPCA",
    "RBF",
    "REGRESSORS",
    "SVM",
    "FactorAnalysis",
    "GRUClassifier",
    "Gaussian",
    "KMeans",
    "Kalman",
    "Lagged",
    "MLPClassifier",
    "Perceptron",
    "PerceptronClassifier",
    "PlaceFilter",
    "Poisson",
    "Polynomial",
    "PopulationVector",
    "Smoothing",
    "SoftScale",
    "SquareRoot",
    "TuningCurves",
    "Wiener",
    "fit_tuning",
]


def __dir__() -> list[str]:
    return __all__
