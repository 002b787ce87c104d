"""The models, the protocol that they follow, and the registry of their names."""

from typing import TYPE_CHECKING, Any

from tagjax.core.model import Explainer, Model, Sampler
from tagjax.core.settings import setting
from tagjax.data.batch import Batch, Encoded
from tagjax.models.registry import BUILT_IN, create, get_model_class, names, register

if TYPE_CHECKING:
    from tagjax.models.blend.model import Blend
    from tagjax.models.clare import CLARE
    from tagjax.models.ease import EASE
    from tagjax.models.knn import KNN
    from tagjax.models.mult import MultDAE, MultVAE
    from tagjax.models.ncf import NCF
    from tagjax.models.popularity import Popularity
    from tagjax.models.tr_aae import TRAAE

__all__ = [
    "CLARE",
    "EASE",
    "KNN",
    "NCF",
    "TRAAE",
    "Batch",
    "Blend",
    "Encoded",
    "Explainer",
    "Model",
    "MultDAE",
    "MultVAE",
    "Popularity",
    "Sampler",
    "create",
    "names",
    "register",
    "setting",
]


def __getattr__(attribute: str) -> Any:
    for name, path in BUILT_IN.items():
        if path.endswith(f":{attribute}"):
            return get_model_class(name)
    raise AttributeError(f"module 'tagjax.models' has no attribute {attribute!r}")
