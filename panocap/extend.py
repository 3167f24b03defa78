"""The names that a plug-in may rely on. See docs/extending.md."""

from panocap.config.schema import Architecture, Data
from panocap.config.schema import Section as Settings
from panocap.data.entries import Entry
from panocap.data.sources import Source
from panocap.data.vocabulary import Tokenizer
from panocap.features.batch import Batch, Vectors
from panocap.models.base import Model, ParameterGroup, State, Trace
from panocap.models.layers import Attention, FeatureEmbedding, padded
from panocap.networks.hardware import Hardware
from panocap.networks.linear import Linear
from panocap.regions.region import Region
from panocap.runtime.errors import PanocapError

__all__ = [
    "Architecture",
    "Attention",
    "Batch",
    "Data",
    "Entry",
    "FeatureEmbedding",
    "Hardware",
    "Linear",
    "Model",
    "PanocapError",
    "ParameterGroup",
    "Region",
    "Settings",
    "Source",
    "State",
    "Tokenizer",
    "Trace",
    "Vectors",
    "padded",
]
