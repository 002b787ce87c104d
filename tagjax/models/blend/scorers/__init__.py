"""The scorers of blend. To add one, subclass `Scorer` in a new module and list it in `SCORERS`."""

from tagjax.models.blend.scorers.base import Scorer
from tagjax.models.blend.scorers.cooccurrence import Cooccurrence
from tagjax.models.blend.scorers.embedding_centroids import EmbeddingCentroids
from tagjax.models.blend.scorers.embedding_local_ridge import EmbeddingLocalRidge
from tagjax.models.blend.scorers.embedding_regression import EmbeddingRegression
from tagjax.models.blend.scorers.feature_regression import FeatureRegression
from tagjax.models.blend.scorers.local_ridge import LocalRidge
from tagjax.models.blend.scorers.mentions import Mentions
from tagjax.models.blend.scorers.name_embeddings import NameEmbeddings
from tagjax.models.blend.scorers.name_overlap import NameOverlap
from tagjax.models.blend.scorers.name_similarity import NameSimilarity
from tagjax.models.blend.scorers.neighbors import Neighbors
from tagjax.models.blend.scorers.priors import Priors
from tagjax.models.blend.scorers.tag_regression import TagRegression
from tagjax.models.blend.scorers.text_coverage import TextCoverage
from tagjax.models.blend.scorers.word_regression import WordRegression

# Fits start in this order, so those that compile a program come first.
SCORERS: tuple[Scorer, ...] = (
    TagRegression(),
    WordRegression(),
    FeatureRegression(),
    EmbeddingRegression(),
    EmbeddingCentroids(),
    NameEmbeddings(),
    Neighbors(),
    LocalRidge(),
    EmbeddingLocalRidge(),
    Cooccurrence(),
    NameSimilarity(),
    Mentions(),
    NameOverlap(),
    Priors(),
    TextCoverage(),
)
