"""What the columns of a user's file mean."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from calolab.settings import Settings
from calolab.units import ENERGY, LENGTH, Coordinate, Energy, Length, unit_size

COUNTS = "counts"  # the unit of a signal that is no energy, such as an ADC's
POSITIONS, INDICES = ("x", "y", "z"), ("column", "row", "layer")
FURTHER_CHANNELS = ("scintillation", "cherenkov", "charged")
HIT_KEYS = (
    "energy",
    *FURTHER_CHANNELS,
    *POSITIONS,
    "position",
    *INDICES,
    "cell_id",
    "section",
    "event",
)
TRUTH_KEYS = ("beam_energy", "beam_momentum", "virtual_detector")


def _unit_of(units: dict[str, float]) -> AfterValidator:
    def checked(unit: str) -> str:
        unit_size(unit, units)
        return unit

    return AfterValidator(checked)


class Mapping(Settings):
    """Each of HIT_KEYS and TRUTH_KEYS names a column; "" says that there is none."""

    energy: str | None = None
    scintillation: str | None = None
    cherenkov: str | None = None
    charged: str | None = None
    x: str | None = None
    y: str | None = None
    z: str | None = None
    position: str | None = None
    column: str | None = None
    row: str | None = None
    layer: str | None = None
    cell_id: str | None = None
    section: str | None = None
    event: str | None = None
    beam_energy: str | None = None
    beam_momentum: str | None = None
    virtual_detector: str | None = None
    truth_event: str | None = None
    beam_mass: Energy | None = None
    unit: Annotated[str, _unit_of(ENERGY | {COUNTS: 1.0})] | None = None
    beam_unit: Annotated[str, _unit_of(ENERGY)] | None = None
    length_unit: Annotated[str, _unit_of(LENGTH)] | None = None
    axis: Literal["+x", "-x", "+y", "-y", "+z", "-z"] | None = None
    origin: tuple[Coordinate, Coordinate, Coordinate] = (0.0, 0.0, 0.0)
    cell: tuple[Length, Length, Length] | None = None
    grid: (
        Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=3, max_length=3)] | None
    ) = None
    order: Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"] | None = None
    binning: str | None = None
    collections: tuple[str, ...] = ()
    sections: tuple[str, ...] = ()
    repeated_events: Literal["refuse", "merge", "separate"] = "refuse"
    decimal_comma: bool = False

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.grid and not self.order and sum(side > 1 for side in self.grid) > 1:
            raise ValueError('a grid needs its order, the fastest axis first, as in "xyz"')
        if self.beam_energy and self.beam_momentum:
            raise ValueError("give beam_energy or beam_momentum, not both")
        return self

    def over(self, defaults: "Mapping") -> "Mapping":
        own = {key: getattr(self, key) for key in self.model_fields_set}
        beam = (
            {"beam_energy": None, "beam_momentum": None}
            if self.beam_energy or self.beam_momentum
            else {}
        )
        return defaults.model_copy(update=beam | own)
