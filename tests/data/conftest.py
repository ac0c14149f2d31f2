"""Fixtures that write a file and show its table as plain lists."""

import numpy as np
import pytest

from bayeslang.data import TextColumn, read


def as_lists(value):
    """A column as nested lists with None for missing, or a table as a dict of those."""
    if isinstance(value, dict):
        return {name: as_lists(column) for name, column in value.items()}
    if isinstance(value, TextColumn):
        assert value.codes.dtype == np.intp
        if not value.is_ordered:
            assert list(value.levels) == sorted(set(value.levels))
            assert set(value.codes.ravel()) - {-1} == set(range(len(value.levels)))
        return np.array(np.array([*value.levels, None], object)[value.codes], object).tolist()
    assert value.dtype in (np.float64, bool)
    return np.where(np.isnan(value), None, value).tolist()


@pytest.fixture
def plain():
    return as_lists


@pytest.fixture
def load(tmp_path):
    def load(content, name="d.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return load
