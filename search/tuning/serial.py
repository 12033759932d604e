"""Run a dispatcher's legs one after another in this process, without Ray."""

from collections.abc import Callable

from search.cluster.resources import Share
from search.tuning.dispatch import Dispatcher
from trainables.device import Device, configure_process
from trainables.files import remove
from trainables.trial import Trial


def run_serially(dispatcher: Dispatcher, share: Share, refresh: Callable[[], None]) -> None:
    configure_process(share.cpus)
    scratch = dispatcher.folder.scratch
    while leg := dispatcher.start_leg():
        trial = Trial(leg.spec, Device.find(leg.spec.settings.precision, share.gpus > 0))
        if leg.checkpoint:
            trial.load(leg.checkpoint)
        goes_on = True
        while goes_on:
            result = trial.step()
            goes_on = dispatcher.report(leg.spec.key, result)
            if result.save_due or not goes_on:
                scratch.mkdir()
                trial.save(scratch)
                dispatcher.commit(leg.spec.key, scratch)
                remove(scratch)
            refresh()
        dispatcher.end_leg(leg.spec.key)
