"""Each method's fit and prediction, from hits in memory."""

from dataclasses import replace
from functools import partial

from benchmarks.common import Options, samples_of, seconds, show
from calolab.events import Sample
from calolab.reco import METHODS, Model, Task
from calolab.study.executor import Executor
from calolab.study.predicting import predict_all

KINDS = ("sum", "dual", "rms", "zcog", "pandora", "weights", "hitnet")


def in_memory(sample: Sample) -> Sample:
    sources = [(len(hits.counts), partial(list, [hits])) for hits in sample.measured.hits()]
    return Sample(replace(sample.measured, sources=sources), sample.truth)


def run(options: Options) -> None:
    for preset, events in (("pbwo4", 2000), ("crilin", 4000)):
        events *= 4 if options.is_large else 1
        extra = {"pions-10gev": 100} if preset == "pbwo4" else {}
        stored = samples_of(preset, {"train": events} | extra, options.folder)
        train, executor = in_memory(stored["train"]), Executor(progress=False)
        floor = seconds(partial(in_memory, stored["train"]))
        show(f"{preset}, {events:,} showers: reading their hits", f"{events / floor:,.0f} events/s")
        for kind in (kind for kind in KINDS if extra or kind != "dual"):
            keys = {"dual": {"sample": "pions-10gev"}, "hitnet": {"epochs": 5}}.get(kind, {})
            method = METHODS[kind].read({"method": kind, **keys})
            roles = {
                role: stored[name] for role, name in method.calibration_samples("electrons").items()
            }
            channels = method.channel_sets(train.measured.signals.channels)[0]
            fit = partial(
                Model.train, method, channels, Task(train, roles, stream=executor.stream), {}
            )
            predict = partial(predict_all, fit(), train.measured, executor)
            rate = events / seconds(predict, 3)
            show(
                f"  {kind}{', 5 epochs' * (kind == 'hitnet')}",
                f"fit {seconds(fit):.2f} s; predict {rate:,.0f} events/s",
            )
