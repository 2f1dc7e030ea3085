"""A program as connected Lava processes."""

from itertools import product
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
from neurocomp.backends.lava.generate import generate_neuron, generate_rule, state_names
from neurocomp.draws import stream_number
from neurocomp.network import Source
from neurocomp.neurons.stock import NO_CURRENT_MEMORY
from neurocomp.program import GeneratedRule, Layer, Program, Synapses
from neurocomp.program.parts import MAX_PAYLOAD
from neurocomp.rules.engine import EngineRule


class Graph:
    def __init__(self, program: Program, request: Request, folder: Folder) -> None:
        self.program, self.request, self.folder = program, request, folder
        self.lasting: dict[
            tuple[int, int], Any
        ] = {}  # the variables that learn; see `Folder.learned`
        self._fast_state: list[Any] = []
        # Naming a process's model spares Lava's search, which runs every file near the process.
        self._models: dict[Any, Any] = {}

        # By name and plane: each process, and which of the sender's values it has.
        senders: dict[tuple[str | None, int | None], list[tuple[Any, Any]]] = {}
        names = [*program.formats, None]
        read = [(s.source, s.plane) for s in program.synapses]
        for s in filter(self._is_generated, program.synapses):
            read += [(source.name, None) for source in program.readings(s).values()]
        for name, plane in dict.fromkeys(read):
            if name in names:
                path = folder.input(names.index(name), plane)
                if name is None:
                    shown = request.steps - program.latency
                    np.save(path, np.ones((shown, request.samples, 1), np.int16))
                senders[name, plane] = [(self._source(path), slice(None))]
        sources = [process for ((process, _),) in senders.values()]
        for index, layer in enumerate(program.layers):
            groups = layer.groups if len(layer.groups) > 1 else [slice(None)]
            senders[layer.name, None] = [
                (self._neurons(index, layer, number, group), group)
                for number, group in enumerate(groups)
            ]
        for index, synapses in enumerate(program.synapses):
            owner = len(program.layers) + index
            if self._is_generated(synapses):
                self._generate(
                    owner, synapses, {name: found[0][0] for (name, _), found in senders.items()}
                )
            else:
                self._connect(
                    owner,
                    synapses,
                    senders[synapses.source, synapses.plane],
                    senders[synapses.target, None],
                )

        self.root = sources[0]
        if len(sources) > 1:  # Lava runs only what is connected to the root
            self.root = self._host(host.Join)
            for source in sources:
                source.tick_out.connect(self.root.a_in)
        self.config = Loihi2SimCfg(select_tag="fixed_pt", exception_proc_model_map=self._models)

    def clear(self) -> None:
        """What the host does between samples. Weights and random streams carry over."""
        for variable in self._fast_state:
            variable.set(np.zeros(variable.shape))

    def _is_generated(self, synapses: Synapses) -> bool:
        return self.request.learn and isinstance(synapses.rule, GeneratedRule)

    def _clock(self, owner: str, lag: int) -> dict[str, int]:
        return {
            "steps": self.request.steps,
            "first_sample": self.request.first_sample,
            "lag": lag,
            "period": self.program.period,
            "stream": stream_number(self.request.seed, owner),
        }

    def _host(self, kind: Any, *args: Any) -> Any:
        process = kind(*args)
        self._models[process] = host.MODELS[kind]
        return process

    def _source(self, path: Any) -> Any:
        return self._host(host.Source, path, self.request.steps, self.folder.clock)

    def _neurons(self, index: int, layer: Layer, number: int, group: Any) -> Any:
        values = {key: array[group] for key, array in layer.parameters.items()}
        shape = layer.unit[group].shape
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
            neuron = layer.neuron if self.request.learn else layer.neuron.frozen()
            kind, model = generate_neuron(neuron, self.folder.path / f"neuron{index}.py")
            constants = [values[p.name].copy() for p in neuron.parameter_symbols]
            starts = [values[s.symbol.name].copy() if s.slow else 0 for s in neuron.states] + [0, 0]
            process = kind(
                shape, layer.ports, starts, constants, self._clock(layer.name, layer.lag)
            )
            self._models[process] = model
            states = [getattr(process, name) for name in state_names(neuron)]
        slow = [v for v, state in zip(states, layer.neuron.states, strict=False) if state.slow]
        self._fast_state += [variable for variable in states if variable not in slow]
        self.lasting |= {(index, number): variable for number, variable in enumerate(slow)}

        size = self.request.steps * self.request.samples, *shape
        if layer.name in self.request.spiking:
            recorder = self._host(host.SpikeRecorder, self.folder.spikes(index, number), *size)
            process.s_out.connect(recorder.a_in)
        for k, state in enumerate(states if layer.name in self.request.probed else ()):
            recorder = self._host(host.StateRecorder, self.folder.state(index, k, number), *size)
            recorder.state.connect_var(state)
        return process

    def _generate(self, owner: int, synapses: Synapses, senders: dict[str | None, Any]) -> None:
        program, rule, name = self.program, synapses.rule, str(synapses.connection)
        assert isinstance(rule, GeneratedRule)
        connection, integers = program.connections[name], rule.plasticity
        path = self.folder.path / f"rule{owner}.py"
        kind, model = generate_rule(integers, connection.wiring.kind == "convolution", path)
        listed = connection.wiring.synapses(synapses.mantissas, program.sources(synapses))
        sizes = {"shared": 1, "pre": program.sources(synapses), "synapse": len(listed[0])}
        sizes["post"] = program.layer(synapses.target).size
        read = [Source(connection.source, connection.signal, synapses.delay)]
        read += program.readings(synapses).values()
        process = kind(
            sizes,
            synapses.mantissas.astype(np.int32).ravel(),
            [
                synapses.state.get(v.symbol.name, np.zeros(sizes[v.side])).flatten()
                for v in integers.variables
            ],
            clock=self._clock(name, rule.lag),
            shown=self.request.steps - program.latency,
            delays=[source.delay for source in read],
            synapses=listed,
            exponent=synapses.exponent,
        )
        self._models[process] = model
        ports = [process.s_in, *(getattr(process, f"signal{k}") for k in range(len(read) - 1))]
        for source, port in zip(read, ports, strict=True):
            getattr(
                senders[source.name], "s_out" if source.signal == "spikes" else "v_out"
            ).connect(port)
        process.a_out.connect(senders[synapses.target].a_in)
        numbers = {v.symbol.name: k for k, v in enumerate(integers.variables)}
        kept = [
            process.weights,
            *(getattr(process, f"variable{numbers[key]}") for key in synapses.state),
        ]
        self.lasting |= {(owner, number): variable for number, variable in enumerate(kept)}

    def _connect(
        self, owner: int, synapses: Synapses, sources: list[Any], targets: list[Any]
    ) -> None:
        wiring, mantissas = self.program.wiring(synapses), synapses.mantissas.astype(np.int32)
        size = self.program.sources(synapses)
        port = "v_out" if self.program.reads_membrane(synapses) else "s_out"
        if wiring.kind == "dense":
            matrix = wiring.dense(mantissas, size)
        else:  # Lava's Conv ignores weight_exp, so a convolution's synapses are written out
            matrix = csr_matrix(wiring.matrix(mantissas, size))
        for (source, columns), (target, rows) in product(sources, targets):
            weights = matrix[rows][:, columns]
            if synapses.connection is None and synapses.source is not None and source is not target:
                continue  # a reset stays within its group
            process = self._connection(synapses, weights, wiring.kind != "dense")
            getattr(source, port).connect(process.s_in)
            process.a_out.connect(target.a_in)
            if isinstance(process, LearningDense):
                target.s_out.connect(process.s_in_bap)
                self.lasting[owner, 0] = process.weights

    def _connection(self, synapses: Synapses, weights: Any, is_sparse: bool) -> Any:
        graded = self.program.source_format(synapses).graded
        options = {
            "weights": weights,
            "weight_exp": synapses.exponent,
            "num_weight_bits": self.program.profile.of(synapses.target).synapse.weight_bits,
            "sign_mode": SignMode[synapses.sign_mode.upper()],
            "num_message_bits": MAX_PAYLOAD.bit_length() + 1 if graded else 0,
        }
        rule = synapses.rule
        if isinstance(rule, EngineRule) and self.request.learn:
            seed = self.request.engine_seeds[str(synapses.connection)]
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
