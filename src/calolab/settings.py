"""What every package's settings share: strict keys, and errors that name the key."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from calolab.errors import InputError, suggest


class Settings(BaseModel):
    """An immutable table of a study file."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, Mapping) else ():
            if key not in cls.model_fields:
                context = {"key": key, "hint": suggest(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return table

    @classmethod
    def read(cls, table: Mapping[str, Any], place: str = "") -> Self:
        """Validate `table`, which stands at the dotted path `place` of its file."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(_describe(error.errors()[0], place)) from None


def _describe(error: ErrorDetails, place: str) -> str:
    path = [place, *error["loc"], error.get("ctx", {}).get("key", "")]
    where = ".".join(str(part) for part in path if part not in ("", "[key]"))
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "missing":
        message = "is missing"
    elif error["type"] in ("model_type", "dict_type"):
        message = f"should be a table of keys, not {error['input']!r}"
    elif error["type"] not in ("value_error", "unknown_key"):
        message += f" (got {error['input']!r:.60})"
    return f"{where}: {message}" if where else message


def _plain_name(name: str) -> str:
    plain = name.isascii() and name.replace("-", "_").isidentifier() and name[0].isalpha()
    if not plain or len(name) > 40:
        raise ValueError("a name is a letter, then up to 39 letters, digits, '-' or '_'")
    return name


# Names end up in file names, GDML, plot labels and CSV cells, and must be inert in all.
Name = Annotated[str, AfterValidator(_plain_name)]
