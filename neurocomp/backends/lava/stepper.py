"""Lava behind a `Runner`: a worker that lives from one call to the next."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from neurocomp.backends.job import Job, Signal
from neurocomp.backends.lava.backend import learned_in, opened, recorded_type
from neurocomp.backends.lava.export import as_backend_error, layout_of, script_of
from neurocomp.backends.lava.session import Session
from neurocomp.errors import BackendError, require
from neurocomp.network import Learned, Network
from neurocomp.program import Program

Variables = dict[str, np.ndarray]


class Stepper:
    """Lava has no batch axis, so several samples take turns, each with its variables put back."""

    def __init__(self, model: Network | Program, job: Job, target: str) -> None:
        self._model, self._job, self._target = model, job, target
        layout = layout_of(model)
        self._period, self._lags = layout.period, layout.lags
        self._session: Session | None = None
        self._exits, self._learned, self._is_lost = ExitStack(), Learned(), False
        self.restart(range(0))

    def restart(self, samples: range) -> None:
        self._samples, self._step = samples, 0
        self._parked: list[Variables] = [{} for _ in samples]
        self._running: int | None = None  # the one whose variables are in Lava

    def configure(self, signals: tuple[Signal, ...], learn: bool) -> None:
        """Lava's graph cannot change, so another starts where this one stands."""
        if (signals, learn) != (self._job.signals, self._job.learn):
            self.close()
            if learn != self._job.learn:
                kept = self._about()["state"]
                self._parked = [{k: v for k, v in own.items() if k in kept} for own in self._parked]
            self._job = replace(self._job, signals=signals, learn=learn)

    def push(self, inputs: Mapping[str, np.ndarray], steps: int) -> dict[Signal, np.ndarray]:
        """From [steps, B, size] to the same, in the model's steps. Each is late by its lag."""
        period, parts = self._period, []
        self._require_state()
        self._is_lost = True  # until every sample has got to the end
        with as_backend_error():
            session = self._session = self._session or self._open()
            for index, sample in enumerate(self._samples):
                if index != self._running:
                    self._park()
                    session.set(self._parked[index])
                    self._running = index
                given = {name: v[:, index].repeat(period, axis=0) for name, v in inputs.items()}
                parts.append(session.run(given, steps * period, sample, self._step))
        self._step, self._is_lost = self._step + steps * period, False
        self._job = replace(
            self._job, engine_steps=self._job.engine_steps + steps * self._job.learn
        )
        return {
            signal: np.stack([part[signal] for part in parts], axis=1)[
                self._lags[signal[0]] % period :: period
            ].astype(recorded_type(self._model, signal[1]))
            for signal in self._job.signals
        }

    def learned(self) -> Learned:
        self._require_state()
        if self._session and self._job.learn:
            with as_backend_error():
                self._learned = learned_in(self._session)
        return self._learned

    def state(self, steps: int) -> Variables:
        """All that is cleared between samples, with the samples as the first axis."""
        self._is_lost |= steps * self._period != self._step  # Ctrl-C came between the back ends
        self._require_state()
        self._park()
        return {key: np.stack([own[key] for own in self._parked]) for key in self._parked[0]}

    def restore(self, state: Variables, steps: int) -> None:
        """Into one that has not yet run. It has no variables at step 0."""
        about, batch = self._about(), len(self._samples)
        require(
            (not steps or set(about["state"]) <= state.keys())
            and all(values.shape[:1] == (batch,) for values in state.values()),
            "its state is not that of its model",
        )
        self._parked = [{key: values[k] for key, values in state.items()} for k in range(batch)]
        self._step = steps * self._period

    def close(self) -> None:
        """Ends the worker, and keeps what the next one needs."""
        try:
            if not self._is_lost:
                self._park()
                self.learned()
        except BaseException:
            self._is_lost = True
            raise
        finally:
            self._session = self._running = None
            self._exits.close()

    def _about(self) -> dict[str, list[str]]:
        return script_of(self._model, (), self._job.learn, None, True).about

    def _open(self) -> Session:
        model = self._model.with_learned(self._learned)
        return self._exits.enter_context(opened(model, self._job, self._target, keeps_rules=True))

    def _park(self) -> None:
        if self._session and self._running is not None:
            with as_backend_error():
                self._parked[self._running] = self._session.get(self._session.cleared)

    def _require_state(self) -> None:
        if self._is_lost:
            raise BackendError(
                "Lava was stopped in the middle of a run; load a checkpoint to go on"
            )
