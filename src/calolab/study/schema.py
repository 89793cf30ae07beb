"""The study file. Each package defines its own table; this composes and cross-checks them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple, Self, get_args

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator, model_validator

from calolab.detector import Detector
from calolab.errors import InputError, suggest
from calolab.readout import Readout
from calolab.reco import Method, Scale, as_method
from calolab.resolution import Analysis
from calolab.settings import Name, Settings
from calolab.streams import Streams
from calolab.study.scans import Scan
from calolab.transport import Beam, Source, Spectrum, Transport

MAX_EVENTS = 100_000_000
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


class Job(NamedTuple):
    """One result to be made."""

    readout: str
    name: str
    method: Method
    channels: tuple[str, ...]
    calibration: dict[str, str]


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


class Study(Settings):
    """Everything that determines a report, but for the scale."""

    title: Annotated[str, Field(max_length=300)] = "Calorimeter study"
    seed: Annotated[int, Field(ge=0)] = 1
    detector: Detector
    transport: Transport = Transport()
    beam: Beam
    samples: dict[Name, SampleSettings]
    readouts: Annotated[dict[Name, Readout], Field(min_length=1)]
    methods: dict[Name, Annotated[SerializeAsAny[Method], BeforeValidator(as_method)]]
    fit_on: Name = "train"
    judge_on: Name = "test"
    analysis: Analysis = Analysis()
    scans: dict[Name, Scan] = {}

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, table: dict[str, Any]) -> dict[str, Any]:
        """Samples start from the beam, and a method's name tells its kind unless it says so."""
        defaults = {"readouts": {"ideal": {"channels": ["energy"]}}, "methods": {"sum": {}}}
        table = {**defaults, "samples": {}, **table}
        beam, samples, methods = table.get("beam"), table["samples"], table["methods"]
        if isinstance(beam, dict) and isinstance(samples, dict):
            if isinstance(train := samples.get("train", {}), dict) and "energy" not in train:
                samples = samples | {"train": {"widen": [3, 1.2]} | train}
            table["samples"] = {
                name: _over(beam | _DEFAULT_SAMPLES.get(name, {}), own)
                for name, own in (_DEFAULT_SAMPLES | samples).items()
            }
        if isinstance(methods, dict):
            table["methods"] = {n: _over({"method": n}, own) for n, own in methods.items()}
        return table

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if MAIN_BEAM in self.samples:
            raise ValueError(f"samples.{MAIN_BEAM}: this name is taken by the main beam")
        for place, beam in {"beam": self.beam, **_under("samples", self.samples)}.items():
            with _at(place):
                beam.require_hits(self.detector.size[:2])
        with _at("judge_on"):
            require_known("sample", self.judge_on, self.samples)
        with _at("fit_on"):
            self._require_calibration(self.fit_on)
        for name, scan in self.scans.items():
            with _at(f"scans.{name}"):
                for readout_name in scan.readouts or ():
                    require_known("readout", readout_name, self.readouts)
                for method in scan.methods or ():
                    require_known("method", method, self.methods)
        for place, readout in _under("readouts", self.readouts).items():
            with _at(place):
                readout.require_suits(self.detector)
                self._require_calibration(readout.calibration_sample)
        self.jobs()
        return self

    @property
    def judged_range(self) -> tuple[float, float] | None:
        """The test sample's range of energies, if it is continuous and within the training's."""
        train, test = (self.samples[name].spectrum for name in (self.fit_on, self.judge_on))
        within = train.limits[0] <= test.limits[0] and test.limits[1] <= train.limits[1]
        return test.limits if within and not (test.discrete or train.discrete) else None

    def jobs(self) -> list[Job]:
        """A method runs on each readout that has its channels, and must find one."""
        jobs = []
        for name, method in self.methods.items():
            with _at(f"methods.{name}"):
                if not (method.train_range or method.wants_margin):
                    method = method.model_copy(update={"train_range": self.judged_range})
                jobs += self.jobs_of(name, method)
                self.require_unseen_energies(method, self.samples[self.fit_on])
        return sorted(jobs, key=lambda job: list(self.readouts).index(job.readout))

    def jobs_of(self, name: str, method: Method) -> list[Job]:
        jobs = []
        for readout_name in method.readouts or self.readouts:
            require_known("readout", readout_name, self.readouts)
            readout = self.readouts[readout_name]
            calibration = method.calibration_samples(readout.calibration_sample)
            for sample in calibration.values():
                self._require_calibration(sample)
            for channels in method.channel_sets(readout.channels):
                if method.mip_sample and channels[0] != "cherenkov":
                    raise InputError("a mip_sample is for Cherenkov light as the first channel")
                if set(channels) <= set(readout.channels):
                    jobs.append(Job(readout_name, name, method, channels, calibration))
                elif method.readouts or len(self.readouts) == 1:
                    raise InputError(f"needs {' and '.join(channels)} in readouts.{readout_name}")
        if not jobs:
            raise ValueError("no readout has the channels that it needs")
        return jobs

    def require_unseen_energies(self, method: Method, train: SampleSettings) -> None:
        trained, judged = (
            set(s.spectrum.discrete or ()) for s in (train, self.samples[self.judge_on])
        )
        if method.learns and trained & judged:
            raise InputError(
                "it would snap to the discrete energies that it is both trained and judged on, "
                "and show almost no width; give samples.train a continuous spectrum"
            )

    def _require_calibration(self, sample: str) -> None:
        require_known("sample", sample, self.samples)
        if sample == self.judge_on:
            raise InputError("it cannot be calibrated on the sample that judges it")

    def source(self, sample: str) -> Source:
        require_known("sample", sample, [MAIN_BEAM, *self.samples])
        beam = self.beam
        if own := self.samples.get(sample):
            keys = {key: getattr(own, key) for key in Beam.model_fields}
            beam = beam.model_copy(update=keys | {"energy": own.spectrum})
        return Source(beam, Streams(self.seed, sample))

    def events(self, sample: str, scale: str) -> int:
        counts: dict[Any, int] = self.samples[sample].events
        if scale not in counts:
            raise InputError(f"samples.{sample}.events: no number for the scale '{scale}'")
        return counts[scale]


def require_known(what: str, name: str, known: Any) -> None:
    if name not in known:
        raise InputError(f"unknown {what} '{name}'; {suggest(name, known)}")


def _under(place: str, tables: dict[str, Any]) -> dict[str, Any]:
    return {f"{place}.{name}": table for name, table in tables.items()}


def _over(base: dict[str, Any], table: Any) -> Any:
    return base | table if isinstance(table, dict) else table
