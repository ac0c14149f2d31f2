"""Columns of numbers and text: from files, from Python, and back to files."""

from bayeslang.data.columns import Column, TextColumn
from bayeslang.data.convert import Indexed, to_column
from bayeslang.data.reading import read
from bayeslang.data.writing import write

__all__ = ["Column", "Indexed", "TextColumn", "read", "to_column", "write"]
