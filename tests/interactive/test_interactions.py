import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tagjax import interactive

ROWS = [(1, 10, 5.0), (1, 20, 2.0), (2, 20, 4.5)]
RECORDS = [{"user_id": user, "item": item, "rating": rating} for user, item, rating in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        "1\t007\t5\t88\n1\t7\t2\t89\n2\t7\t4\t90\n2\t7\t5\t91\n",
        "Export\n\nRating;movieId;User ID\n4,5;007;1\n2;7;1\n\n4;7;2\n5;;3\n",
        "user_name,user_id,item,stars\nx,1,007,5\nx,1,7,1\nx,2,7,4\n",
    ],
)
def test_text_tables_give_same_interactions(tmp_path, content):
    (tmp_path / "u.data").write_text(content)
    data = interactive.read(tmp_path / "u.data", min_rating=4)
    assert (data.users, data.items) == (["1", "2"], ["007", "7"])
    np.testing.assert_array_equal(data.matrix.toarray(), np.eye(2))


@pytest.mark.parametrize("source", [RECORDS, ROWS, np.array(ROWS), pd.DataFrame(RECORDS)])
def test_in_memory_tables_give_same_interactions(source):
    data = interactive.read(source, min_rating=4)
    assert (data.users, data.items) == (["1", "2"], ["10", "20"])
    np.testing.assert_array_equal(data.matrix.toarray(), np.eye(2))


def test_binary_wide_and_sparse_arrays_are_matrices():
    ratings = np.array([[5, 0, np.nan, 2, 0], [0, 4, 0, 0, 1]])
    for source in (ratings, ratings > 0, sparse.coo_array(ratings), ratings.tolist()):
        np.testing.assert_array_equal(interactive.read(source).matrix.toarray(), ratings > 0)
    actual = interactive.read(ratings, min_rating=4).matrix.toarray()
    np.testing.assert_array_equal(actual, np.eye(2, 5))
    np.testing.assert_array_equal(interactive.read(np.eye(2)).matrix.toarray(), np.eye(2))


def test_read_movielens(real_data):
    matrix = real_data("movielens-small", interactive.read).matrix
    assert (matrix.shape, matrix.nnz) == ((610, 2_269), 81_116)
