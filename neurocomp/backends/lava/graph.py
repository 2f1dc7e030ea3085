"""A program as connected Lava processes."""

from typing import Any

import numpy as np
from lava.magma.core.learning.learning_rule import Loihi2FLearningRule
from lava.magma.core.run_configs import Loihi2SimCfg
from lava.proc.dense.process import DelayDense, Dense, LearningDense
from lava.proc.lif.process import LIF
from lava.proc.sparse.process import DelaySparse, Sparse
from lava.utils.weightutils import SignMode
from scipy.sparse import csr_matrix

from neurocomp.backends.lava import host
from neurocomp.backends.lava.exchange import Folder, Request
from neurocomp.backends.lava.generate import generate_process, state_names
from neurocomp.neurons.stock import NO_CURRENT_MEMORY
from neurocomp.program import Layer, Program, Synapses
from neurocomp.program.parts import MAX_PAYLOAD


class Graph:
    def __init__(self, program: Program, request: Request, folder: Folder) -> None:
        self.program, self.request, self.folder = program, request, folder
        self.plastic: dict[int, Any] = {}  # by position in the program
        self._fast_state: list[Any] = []
        # Naming a process's model spares Lava's search, which runs every file near the process.
        self._models: dict[Any, Any] = {}

        paths = {name: folder.input(index) for index, name in enumerate(program.formats)}
        senders: dict[str | None, Any] = {name: self._source(p) for name, p in paths.items()}
        if any(s.source is None for s in program.synapses):
            shown = request.steps - program.latency
            np.save(folder.input(len(paths)), np.ones((shown, request.samples, 1), np.int16))
            senders[None] = self._source(folder.input(len(paths)))
        for index, layer in enumerate(program.layers):
            senders[layer.name] = self._layer(index, layer)
        for index, synapses in enumerate(program.synapses):
            process, target = self._connection(synapses), senders[synapses.target]
            port = "v_out" if program.reads_membrane(synapses) else "s_out"
            getattr(senders[synapses.source], port).connect(process.s_in)
            process.a_out.connect(target.a_in)
            if isinstance(process, LearningDense):
                target.s_out.connect(process.s_in_bap)
                self.plastic[index] = process

        self.root = senders[program.layers[-1].name]
        if len(paths) > 1:  # Lava runs only what is connected to the root
            self.root = self._host(host.Join)
            for name in paths:
                senders[name].tick_out.connect(self.root.a_in)
        self.config = Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=self._models)

    def clear(self) -> None:
        """What the host does between samples. Weights and random streams carry over."""
        for variable in self._fast_state:
            variable.set(np.zeros(variable.shape))

    def _host(self, kind: Any, *args: Any) -> Any:
        process = kind(*args)
        self._models[process] = host.MODELS[kind]
        return process

    def _source(self, path: Any) -> Any:
        return self._host(host.Source, path, self.request.steps, self.folder.clock)

    def _layer(self, index: int, layer: Layer) -> Any:
        values, shape = layer.parameters, (layer.size,)
        if layer.stock:
            process = LIF(
                shape=shape,
                # Python integers: Lava does not cast these, and numpy's would overflow.
                du=int(values["du"][0]) if "du" in values else NO_CURRENT_MEMORY,
                dv=int(values["dv"][0]),
                vth=int(values["vth"][0]),
                bias_mant=values["bias_mant"].copy(),
                bias_exp=0,
            )
            states = [getattr(process, state.symbol.name) for state in layer.neuron.states]
        else:
            kind, model = generate_process(layer.neuron, self.folder.path / f"neuron{index}.py")
            constants = [values[p.name].copy() for p in layer.neuron.parameter_symbols]
            process = kind(shape, layer.ports, constants)
            self._models[process] = model
            states = [getattr(process, name) for name in state_names(layer.neuron)]
        self._fast_state += states

        size = self.request.steps * self.request.samples, layer.size
        if layer.name in self.request.spiking:
            recorder = self._host(host.SpikeRecorder, self.folder.spikes(index), *size)
            process.s_out.connect(recorder.a_in)
        for k, state in enumerate(states if layer.name in self.request.probed else ()):
            recorder = self._host(host.StateRecorder, self.folder.state(index, k), *size)
            recorder.state.connect_var(state)
        return process

    def _connection(self, synapses: Synapses) -> Any:
        graded = self.program.source_format(synapses).graded
        wiring, weights = self.program.wiring(synapses), synapses.mantissas.astype(np.int32)
        sources = 1 if synapses.source is None else self.program.network.sizes[synapses.source]
        # Lava's Conv ignores weight_exp, so a convolution's synapses are written out.
        is_sparse = wiring.kind != "dense"
        weights = (
            csr_matrix(wiring.matrix(weights, sources))
            if is_sparse
            else wiring.dense(weights, sources)
        )
        options = {
            "weights": weights,
            "weight_exp": synapses.exponent,
            "num_weight_bits": self.program.profile.synapse.weight_bits,
            "sign_mode": SignMode[synapses.sign_mode.upper()],
            "num_message_bits": MAX_PAYLOAD.bit_length() + 1 if graded else 0,
        }
        rule = synapses.rule
        if rule and self.request.learn:
            seed = self.request.seeds[str(synapses.connection)]
            learning = Loihi2FLearningRule(
                **rule.texts(), t_epoch=1, rng_seed=seed, **rule.constants()
            )
            process = LearningDense(learning_rule=learning, **options)
            self._fast_state += [getattr(process, t.name) for t in rule.traces if t.tau]
            self._fast_state += [process.tag_1] * bool(rule.tag)
        elif not synapses.delay:
            process = (Sparse if is_sparse else Dense)(**options)
        elif is_sparse:
            delays = csr_matrix(weights, dtype=int, copy=True)
            delays.data[:] = synapses.delay
            process = DelaySparse(delays=delays, max_delay=synapses.delay, **options)
        else:
            process = DelayDense(delays=synapses.delay, **options)
        self._fast_state.append(process.a_buff)
        return process
