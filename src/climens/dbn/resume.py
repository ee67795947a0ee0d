"""The state of a run, saved often enough that little is lost when it is killed."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from climens.dbn.chains import History
from climens.dbn.summary import Summary
from climens.outputs.checkpoint import load_checkpoint, save_checkpoint
from climens.outputs.destination import Destination
from climens.runtime.messages import notice

SECONDS_BETWEEN_SAVES = 2.0
_WORK_PER_SAVE = 30  # so that saving takes some 3% of the time at most


@dataclass
class Progress:
    """One network's children, each running or finished. `changed` is called as they advance."""

    changed: Callable[[], None] = lambda: None
    histories: dict[int, History] = field(default_factory=dict)
    summaries: dict[int, Summary] = field(default_factory=dict)


class Checkpoint:
    """The progress of each regime's network, picked up from an earlier run of the same job."""

    def __init__(self, destination: Destination) -> None:
        self._target = destination
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES
        self.regimes: dict[int, Progress] = defaultdict(partial(Progress, self._save_if_due))
        saved: dict[tuple[int, str, int], dict[str, Any]] = defaultdict(dict)
        for key, array in load_checkpoint(destination).items():
            regime, kind, child, name = key.split("-")
            saved[int(regime), kind, int(child)][name] = array
        for (number, kind, index), arrays in saved.items():
            if kind == "history":
                arrays["thin"] = int(arrays["thin"])
                self.regimes[number].histories[index] = History(**arrays)
            else:
                self.regimes[number].summaries[index] = arrays
        if saved:
            notice(f"resuming an interrupted run for {destination.path}")

    def _save_if_due(self) -> None:
        start = time.monotonic()
        if start < self._due:
            return
        arrays: dict[str, Any] = {}
        for regime, state in self.regimes.items():
            histories = {child: vars(history) for child, history in state.histories.items()}
            for kind, children in (("history", histories), ("summary", state.summaries)):
                for child, parts in children.items():
                    arrays |= {f"{regime}-{kind}-{child}-{name}": a for name, a in parts.items()}
        save_checkpoint(self._target, arrays)
        end = time.monotonic()
        self._due = end + max(SECONDS_BETWEEN_SAVES, _WORK_PER_SAVE * (end - start))
