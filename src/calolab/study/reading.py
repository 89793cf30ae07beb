"""Reading a study from a preset or a file, with changes from the command line."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from calolab.errors import InputError, suggest

StudySource = str | Path | Mapping[str, Any]
_PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}
_MAX_BYTES = 10_000_000
# Setting one of these keys replaces its siblings, which are alternatives to it.
_SPECTRA = ("uniform", "log_uniform", "discrete")


def init(preset: str) -> str:
    """A preset's study file, to start one's own from."""
    if preset not in _PRESETS:
        raise InputError(f"unknown preset '{preset}'; {suggest(preset, _PRESETS)}")
    return _PRESETS[preset].read_text(encoding="utf-8")


def name_of(study: StudySource) -> str:
    return "study" if isinstance(study, Mapping) else Path(study).stem


def read_table(
    study: StudySource, changes: Mapping[str, Any] | None = None, seed: int | None = None
) -> dict[str, Any]:
    """The study's TOML table, with each dotted key of `changes` set."""
    table = copy.deepcopy(dict(study)) if isinstance(study, Mapping) else _read(study)
    for key, value in (changes or {}).items():
        _assign(table, key, value)
    return table if seed is None else table | {"seed": seed}


def parse_changes(assignments: Iterable[str]) -> dict[str, Any]:
    """Each `key=value` has a TOML value; text may go without its quotes."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f"expected key=value, not '{assignment}'")
        try:
            changes[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            if text.startswith(("[", "{")):
                raise InputError(
                    f"{key}: {text} is not TOML; quote text inside lists and tables"
                ) from None
            changes[key] = text
    return changes


def _read(study: str | Path) -> dict[str, Any]:
    path = _PRESETS.get(str(study), Path(study))
    if not path.is_file():
        raise InputError(f"'{study}' is no file and no preset; {suggest(str(study), _PRESETS)}")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large to be a study file")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Quantities go in straight quotes, as in "10 GeV"'
        ) from None


def _assign(table: dict[str, Any], key: str, value: Any) -> None:
    node: Any = table
    parts = key.split(".")
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        index: str | int = part
        if isinstance(node, list):
            if not part.isdecimal() or int(part) >= len(node):
                raise InputError(f"{key}: '{part}' should be an index from 0 to {len(node) - 1}")
            index = int(part)
        elif not isinstance(node, dict):
            raise InputError(f"{key}: there is a value, not a table, before '{part}'")
        elif following in _SPECTRA and following not in node.get(part, ()):
            node[part] = {}
        elif following:
            node.setdefault(part, {})
        if following is None:
            node[index] = value
        node = node[index]
