"""The table of a format whose items are rows of a feature matrix, such as ARFF."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tagjax.errors import TagjaxError, logger
from tagjax.io import limits
from tagjax.io.table import TEXT, Column, make_blank_cells

MAX_DENSE_WIDTH = 5_000


def build_feature_column(name: str, features: sparse.csr_array) -> Column:
    """Build the column of a feature matrix.

    Features are stored densely, which a wide bag of words does not allow. Above
    `MAX_DENSE_WIDTH`, each non-zero feature therefore becomes a word of the item's text, and the
    text models apply their own weights.

    Args:
        name: the name of the source, for messages.
        features: float32[R, D].

    Returns:
        The column "features", or "text" if D is over `MAX_DENSE_WIDTH`.
    """
    row_count, width = features.shape
    if width > MAX_DENSE_WIDTH:
        logger.warning(
            f"{name} has {width:,} features, over the {MAX_DENSE_WIDTH:,} that are kept as "
            "numbers. Each non-zero feature is read as a word, without its value."
        )
        features.eliminate_zeros()
        words = pa.array(features.indices).cast(TEXT)
        lists = pa.LargeListArray.from_arrays(features.indptr.astype(np.int64), words)
        return Column("text", pc.binary_join(lists, pa.scalar(" ", TEXT)))
    if 4 * row_count * width > limits.MAX_FILE_BYTES:
        raise TagjaxError(
            f"{name}: {row_count:,} items with {width:,} features are over the limit of "
            f"{limits.MAX_FILE_BYTES / 2**30:g} GiB per feature matrix. Use fewer items."
        )
    offsets = np.arange(row_count + 1, dtype=np.int64) * width
    lists = pa.LargeListArray.from_arrays(offsets, pa.array(features.toarray().ravel()))
    return Column("features", make_blank_cells(row_count), lists)


def build_tag_column(indicators: sparse.csr_array, tag_names: pa.Array) -> Column:
    """Build the column "tags" from `indicators` [R, N], whose stored entries index `tag_names`."""
    offsets = indicators.indptr.astype(np.int64)
    lists = pa.LargeListArray.from_arrays(offsets, tag_names.take(indicators.indices))
    return Column("tags", make_blank_cells(indicators.shape[0]), lists)
