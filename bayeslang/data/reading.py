"""Opens a file, checks the options, and hands both to the reader of its format."""

from importlib import import_module
from pathlib import Path
from typing import Any

from bayeslang.data.columns import Column
from bayeslang.errors import Problem, did_you_mean

MAX_FILE_BYTES = 1_000_000_000  # A table is held in memory, several times over while it is read.
_UNSUPPORTED = ".xls .xlsb .ods .numbers .sas7bdat .rdata .rda .feather .gz .zip"
# A format's module, its reader, and its options. A reader that has an encoding takes text.
_DELIMITED = "delimited", "read_delimited", "sep decimal encoding skip header totals"
_FORMATS = {
    ".xlsx .xlsm": ("workbook", "read_workbook", "decimal skip header sheet totals"),
    ".json .jsonl .ndjson": ("records", "read_json", "encoding"),
    ".mat": ("formats", "read_matlab", ""),
    ".parquet": ("formats", "read_parquet", ""),
    ".sav .zsav .dta": ("packages", "read_spss_or_stata", "labels"),
    ".rds": ("packages", "read_r", ""),
}


def read(path: Path, *, notes: list[str] | None = None, **given: Any) -> dict[str, Column]:
    """The file's columns, by name. An option that is absent or None is worked out from the file.

    What the user should know about that is added to `notes`.
    """
    options = {option: value for option, value in given.items() if value is not None}
    if options.get("sep") == "\\t":
        options["sep"] = "\t"
    notes = [] if notes is None else notes
    module, function, accepted = _format(path)
    _check(options, set(accepted.split()), path.name)
    reader = getattr(import_module(f"bayeslang.data.{module}"), function)
    try:
        if "encoding" not in accepted:
            return reader(_content(path), path.name, notes, **options)
        from bayeslang.data.decoding import decode

        text = decode(_content(path), path.name, options.pop("encoding", None), notes)
        return reader(text, path.name, notes, **options)
    except MemoryError:
        message = f"{path.name} does not fit in memory."
        raise Problem("limit", message, "Save only the columns that the model needs.") from None


def _format(path: Path) -> tuple[str, str, str]:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED.split():
        hint = "Save it as .csv, .xlsx, .json, .parquet, .mat, .sav, .dta or .rds."
        raise Problem("data", f"{path.name} is in a format that read does not take.", hint)
    return next((each for names, each in _FORMATS.items() if suffix in names.split()), _DELIMITED)


def _check(options: dict[str, Any], accepted: set[str], file: str) -> None:
    if unused := options.keys() - accepted:
        message = f"The option {min(unused)} does not apply to {file}."
        raise Problem("value", message, "Leave it out.")
    sep = options.get("sep", ",")
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        hint = 'Write it as in sep = ";", or sep = "\\t" for a tab.'
        raise Problem("value", "The option sep must be one plain character.", hint)
    if options.get("decimal", ".") not in (".", ","):
        raise Problem("value", 'The option decimal must be "." or ",".')


def _content(path: Path) -> bytes:
    try:
        if not path.exists():
            beside = [file.name for file in path.parent.glob("*")]
            hint = did_you_mean(path.name, beside) or "A path is relative to the script."
            raise Problem("data", f"There is no file {path}.", hint)
        if not path.is_file():
            raise Problem("data", f"{path} is not an ordinary file.", "Name a file of data.")
        if path.stat().st_size > MAX_FILE_BYTES:
            message = f"{path.name} is larger than {MAX_FILE_BYTES:,} bytes."
            raise Problem("limit", message, "Save only the rows and columns that the model needs.")
        return path.read_bytes()
    except OSError as error:
        message = f"{path} cannot be read: {error.strerror}."
        raise Problem("data", message, "Check its name and its permissions.") from None
