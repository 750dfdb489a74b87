"""The decoders by the names that the command line gives them."""

from spikelet.decoders.base import Regressor
from spikelet.decoders.basis import RBF, Polynomial
from spikelet.decoders.classifier import Classifier
from spikelet.decoders.discriminants import LDA, SVM
from spikelet.decoders.gru import GRU, GRUClassifier
from spikelet.decoders.kalman import Kalman
from spikelet.decoders.kmeans import KMeans
from spikelet.decoders.likelihood import Gaussian, Poisson
from spikelet.decoders.linear import OLE, Wiener
from spikelet.decoders.mlp import MLP, MLPClassifier
from spikelet.decoders.perceptron import Perceptron, PerceptronClassifier
from spikelet.decoders.place_filter import PlaceFilter
from spikelet.decoders.population_vector import PopulationVector

REGRESSORS: dict[str, type[Regressor]] = {
    "ole": OLE,
    "wiener": Wiener,
    "kalman": Kalman,
    "population-vector": PopulationVector,
    "polynomial": Polynomial,
    "rbf": RBF,
    "perceptron": Perceptron,
    "mlp": MLP,
    "gru": GRU,
    "poisson": PlaceFilter,
}

CLASSIFIERS: dict[str, type[Classifier]] = {
    "kmeans": KMeans,
    "lda": LDA,
    "svm": SVM,
    "poisson": Poisson,
    "gaussian": Gaussian,
    "perceptron": PerceptronClassifier,
    "mlp": MLPClassifier,
    "gru": GRUClassifier,
}
