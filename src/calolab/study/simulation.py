"""A study whose showers Geant4 makes."""

from typing import Annotated, Any, Self, get_args

from pydantic import Field, field_validator, model_validator

from calolab.detector import Detector
from calolab.errors import InputError
from calolab.readout import completed
from calolab.reco import Method, Scale
from calolab.settings import Name
from calolab.study.schema import MAX_EVENTS, SNAPS, Study, at, over, require_known
from calolab.transport import Beam, Source, Spectrum, Transport

MAIN_BEAM = "beam"  # the sample that `simulate` makes

Factor = Annotated[float, Field(ge=1, le=100)]
_HADRONS = {"quick": 2000, "standard": 12_000, "paper": 100_000}
_DEFAULT_SAMPLES: dict[str, dict[str, Any]] = {
    "train": {"events": _HADRONS},
    "test": {"events": _HADRONS | {"paper": 30_000}},
    "electrons": {"particle": "e-", "events": {"quick": 300, "standard": 1000, "paper": 5000}},
}


class SampleSettings(Beam):
    """A beam, and how many of its events each scale takes."""

    events: dict[Scale, Annotated[int, Field(ge=1, le=MAX_EVENTS)]]
    widen: tuple[Factor, Factor] | None = None

    @property
    def spectrum(self) -> Spectrum:
        """With `widen`, a continuous one: the lowest energy divided, the highest multiplied."""
        if self.widen is None:
            return self.energy
        (low, high), (below, above) = self.energy.limits, self.widen
        form = "log_uniform" if self.energy.log_uniform else "uniform"
        limits = (round(low / below, 6), round(high * above, 6))
        return self.energy.model_copy(update={"discrete": None, form: limits})

    @field_validator("events", mode="before")
    @classmethod
    def _one_number_is_for_all_scales(cls, events: Any) -> Any:
        return events if isinstance(events, dict) else dict.fromkeys(get_args(Scale), events)


class Simulation(Study):
    detector: Detector
    transport: Transport = Transport()
    beam: Beam
    samples: dict[Name, SampleSettings]

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Samples start from the beam, and each section gets electrons that start at its front."""
        table = {"readouts": {"ideal": {}}, "samples": {}, **table}
        beam, samples, detector = table.get("beam"), table["samples"], table.get("detector")
        if not (isinstance(beam, dict) and isinstance(samples, dict)):
            return table
        if isinstance(train := samples.get("train", {}), dict) and "energy" not in train:
            samples = samples | {"train": {"widen": [3, 1.2]} | train}
        defaults = dict(_DEFAULT_SAMPLES)
        sections = detector.get("sections") if isinstance(detector, dict) else None
        if isinstance(sections, dict) and isinstance(
            electrons := samples.get("electrons", {}), dict
        ):
            for name in list(sections)[1:]:
                defaults[f"electrons-{name}"] = defaults["electrons"] | electrons | {"start": name}
        filled = {
            n: over(beam | defaults.get(n, {}), own) for n, own in (defaults | samples).items()
        }
        return table | {"samples": filled}

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if MAIN_BEAM in self.samples:
            raise ValueError(f"samples.{MAIN_BEAM}: this name is taken by the main beam")
        for place, beam in {
            "beam": self.beam,
            **{f"samples.{n}": s for n, s in self.samples.items()},
        }.items():
            with at(place):
                beam.require_hits(self.detector)
        for name, readout in self.readouts.items():
            with at(f"readouts.{name}"):
                self.readouts[name] = completed(readout, self.detector)
        self.require_consistent()
        return self

    @property
    def judged_range(self) -> tuple[float, float] | None:
        train, test = (self.samples[name].spectrum for name in (self.fit_on, self.judge_on))
        within = train.limits[0] <= test.limits[0] and test.limits[1] <= train.limits[1]
        return test.limits if within and not (test.discrete or train.discrete) else None

    def electron_samples(self, readout: str) -> list[str]:
        return self.readouts[readout].calibration_samples

    def require_unseen_energies(self, method: Method, fitted_in: Study) -> None:
        samples = (fitted_in.samples[fitted_in.fit_on], self.samples[self.judge_on])
        trained, judged = (set(sample.spectrum.discrete or ()) for sample in samples)
        if method.learns and trained & judged:
            raise InputError(f"{SNAPS}; give samples.train a continuous spectrum")

    def source(self, sample: str) -> Source:
        require_known("sample", sample, [MAIN_BEAM, *self.samples])
        beam = self.beam
        if own := self.samples.get(sample):
            keys = {key: getattr(own, key) for key in Beam.model_fields}
            beam = beam.model_copy(update=keys | {"energy": own.spectrum})
        return Source(beam, self.streams(sample))

    def events(self, sample: str, scale: str) -> int:
        counts: dict[Any, int] = self.samples[sample].events
        if scale not in counts:
            raise InputError(f"samples.{sample}.events: no number for the scale '{scale}'")
        return counts[scale]
