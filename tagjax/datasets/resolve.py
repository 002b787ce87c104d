"""Resolution of a data argument: a Dataset, a data set's name, or a source to read."""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

from tagjax.data.dataset import Dataset
from tagjax.data.read_options import InputSchema
from tagjax.errors import TagjaxError
from tagjax.io.reader import read


def resolve_dataset(
    data: Any, progress: Any = False, input_schema: InputSchema | None = None, **options: Any
) -> Dataset:
    """Return the Dataset that a `data` argument refers to.

    Args:
        data: a Dataset, which is returned unchanged; a data set's name; or a source for `read`.
            A file takes precedence over a data set of the same name.
        progress: a download progress bar, as for `tagjax.datasets.load`.
        input_schema: as for `tagjax.read`.
        **options: as for `tagjax.read`. A named data set takes none.
    """
    from tagjax.datasets import catalog

    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], str):
        data = data[0]
    if isinstance(data, str) and data != "-" and not os.path.isfile(os.path.expanduser(data)):
        if data in catalog.names():
            if options:
                raise TagjaxError(
                    f"{data} is a named data set, so {', '.join(options)} cannot be set."
                )
            return catalog.load(data, progress=progress)
        if not os.path.exists(os.path.expanduser(data)):
            raise TagjaxError(
                f"There is no file {data}. Check the path, or name a data set: "
                f"{', '.join(catalog.names())}."
            )
    return data if isinstance(data, Dataset) else read(data, input_schema=input_schema, **options)


def resolve_parts(
    data: Any, input_schema: InputSchema, progress: Any = False, **options: Any
) -> Iterator[Dataset]:
    """Return the queries that a `data` argument refers to, in parts if it is one file or "-".

    The first part is read at once, so that an unreadable source raises here.

    Args:
        data: as for `resolve_dataset`.
        input_schema: the schema of the model that the items are queries for.
        progress: as for `resolve_dataset`.
        **options: as for `tagjax.read`.
    """
    source = data[0] if isinstance(data, list) and len(data) == 1 else data
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        if source == "-" or (os.path.exists(path) and not os.path.isdir(path)):
            from tagjax.io.streaming import read_parts

            parts = read_parts(source, input_schema, **options)
            return chain([next(parts)], parts)
    return iter([resolve_dataset(data, progress, input_schema, **options)])
