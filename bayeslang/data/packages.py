"""Reads the files of SPSS, Stata and R, through the libraries of the extra `formats`."""

import io
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from bayeslang.data.columns import Column, text_column
from bayeslang.data.convert import to_table
from bayeslang.data.formats import MAX_CELLS, check_size, parsing
from bayeslang.errors import Problem


def _library(name: str, file: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        message = f"Reading {file} needs {name}, which is not installed."
        raise Problem("data", message, "Install it: pip install 'bayeslang[formats]'") from None


def read_spss_or_stata(
    content: bytes, file: str, notes: list[str], labels: bool = True
) -> dict[str, Column]:
    library, is_stata = _library("pyreadstat", file), file.lower().endswith(".dta")
    read = library.read_dta if is_stata else library.read_sav
    with parsing(file, "a Stata file" if is_stata else "an SPSS file", "Save it again, or as CSV."):
        _, about = read(io.BytesIO(content), metadataonly=True, output_format="dict")
        check_size((about.number_rows or 0) * about.number_columns, MAX_CELLS, "cells", file)
        columns, about = read(io.BytesIO(content), output_format="dict")
    for name, cells in columns.items():
        if about.readstat_variable_types[name] == "string":  # Empty text is their missing value.
            columns[name] = [cell or None for cell in cells]
        elif labels and name in about.variable_value_labels:
            columns[name] = _labelled(cells, about.variable_value_labels[name])
    return to_table(columns, file)


def _labelled(cells: list[Any], labels: Mapping[Any, str]) -> object:
    """Categories in the order of their codes, if every code that occurs has a label."""
    used = {cell for cell in cells if cell is not None and cell == cell}
    if not used or not used <= labels.keys():
        return cells
    # A label beyond those in use is likelier a kind of gap, such as 99 for no answer.
    codes = sorted(code for code in labels if not isinstance(code, str) and code <= max(used))
    places = {code: place for place, code in enumerate(codes)}
    positions = np.array([places.get(cell, -1) for cell in cells])
    return text_column(positions, [*(labels[code] for code in codes), None], is_ordered=True)


def read_r(content: bytes, file: str, notes: list[str]) -> dict[str, Column]:
    library = _library("rdata", file)
    classes = library.conversion.DEFAULT_CLASS_MAP | {"Date": _dates, "POSIXct": _times}
    hint = "Save a data frame, a vector or a list of them with saveRDS."
    with parsing(file, "R's data", hint):
        parsed = library.parser.parse_data(content, extension=".rds")
        return to_table(_plain(library.conversion.convert(parsed, classes)), file)


def _dates(days: Any, attributes: object) -> np.ndarray:
    return np.ma.filled(days.astype(float), np.nan).astype("M8[D]")


def _times(seconds: Any, attributes: Mapping[str, Any]) -> object:
    import pandas as pd

    times = pd.to_datetime(np.ma.filled(seconds.astype(float), np.nan), unit="s", utc=True)
    return times.tz_convert(str(attributes.get("tzone", [""])[0]) or "UTC").array


def _plain(value: Any) -> object:
    """R has no scalars but vectors of one, and keeps the names of rows outside the columns."""
    if isinstance(value, dict):
        return {name: _plain(field) for name, field in value.items()}
    if hasattr(value, "columns"):
        has_names = not all(str(name).isdecimal() for name in value.index)
        return value.rename_axis("") if has_names else value
    return value.reshape(()) if isinstance(value, np.ndarray) and value.shape == (1,) else value
