"""The registry of models."""

from tagjax.core.model import Model
from tagjax.core.registry import Registry

DEFAULT_MODEL = "blend"

# Imported on first use: Flax alone takes longer to import than a query takes to answer.
BUILT_IN = {
    "blend": "tagjax.models.blend.model:Blend",
    "tr-aae": "tagjax.models.tr_aae:TRAAE",
    "mult-dae": "tagjax.models.mult:MultDAE",
    "mult-vae": "tagjax.models.mult:MultVAE",
    "ncf": "tagjax.models.ncf:NCF",
    "ease": "tagjax.models.ease:EASE",
    "knn": "tagjax.models.knn:KNN",
    "popularity": "tagjax.models.popularity:Popularity",
    "clare": "tagjax.models.clare:CLARE",
}
MODELS: Registry[Model] = Registry("model", Model, BUILT_IN, entry_point_group="tagjax.models")

create = MODELS.create
register = MODELS.register
names = MODELS.list_names
get_model_class = MODELS.get_class
get_model_name = MODELS.get_name
resolve_model = MODELS.resolve
