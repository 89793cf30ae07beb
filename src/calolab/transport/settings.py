"""How Geant4 is set up."""

from typing import Annotated, Literal

from pydantic import Field

from calolab.settings import Settings
from calolab.units import Duration, Length


class Transport(Settings):
    """A reference list and its production cut; how a step's light is had; whether soft particles
    come from a library; and the CPU time after which an event counts as stuck."""

    physics_list: Annotated[str, Field(pattern=r"^\w+$")] = "FTFP_BERT"
    cut: Length = 0.7
    cherenkov: Literal["integrated", "one-beta"] = "integrated"
    mode: Literal["full", "fast"] = "full"
    event_timeout: Duration = 600.0

    @property
    def is_high_precision(self) -> bool:
        """Whether neutrons follow evaluated data, which have to be installed and are slow."""
        return "HP" in self.physics_list or self.physics_list.startswith("Shielding")
