"""Lava's processes, and the links between their ports, as a draft of a program."""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from neurocomp import fixed
from neurocomp.lava_import import connections, neurons
from neurocomp.lava_import.draft import Draft, Edge, Node
from neurocomp.lava_import.ports import Feed, Port, Ports, Process, is_recorder, stock_kind
from neurocomp.lava_import.settings import Findings, Settings
from neurocomp.network import Output, Source, unused_name
from neurocomp.program import Synapses
from neurocomp.storage import frozen
from neurocomp.wiring import Wiring

_SOURCE = "source.RingBuffer"
_REASONS = {
    "lif.LIFRefractory": "Lava has no fixed-point model of it",
    "sparse.LearningSparse": "only LearningDense can be carried",
}


class Translation:
    def __init__(
        self,
        inputs: Mapping[str, Port],
        outputs: Mapping[str, Port],
        reward_neurons: Collection[type],
    ) -> None:
        self.findings, self._rewarded = Findings(), reward_neurons
        self.ports = Ports(inputs, self._computes)
        self.draft = Draft({name: tuple(map(int, port.shape)) for name, port in inputs.items()})
        self._taken = set(inputs)
        self._settings: dict[Process, Settings] = {}
        self._senders: dict[Port, str] = {}  # the node behind each output port that is read
        self._targets: dict[Process, str] = {}  # the node that each connection feeds
        self._outputs = outputs
        self.processes = self._choose(list(outputs.values()))

    def _computes(self, process: Process) -> bool:
        is_stock = stock_kind(process) in (*neurons.KINDS, *connections.KINDS)
        return is_stock or type(process) in self._rewarded

    def _is_carried(self, process: Process) -> bool:
        return self._computes(process) or stock_kind(process) == _SOURCE

    def _name(self, wanted: str) -> str:
        self._taken.add(name := unused_name(wanted, self._taken))
        return name

    def _choose(self, outputs: list[Port]) -> list[Process]:
        """All that can be carried. Anything else is refused, unless it only listens."""
        needed = self.ports.upstream(self.ports.senders(outputs))
        chosen = []
        for process in sorted({*self.ports.connected(outputs), *needed}, key=lambda p: p.id):
            s = self._settings[process] = Settings(process, self._name(process.name), self.findings)
            if process not in needed and not all(
                map(self._is_carried, self.ports.upstream([process]))
            ):
                if not is_recorder(process):
                    s.note(f"this {s.kind} is left out; nothing of it reaches the output")
            elif self._is_carried(process):
                chosen.append(process)
            else:
                s.refuse(_why_not(process))
        return chosen

    def translate(self, graded: Collection[str]) -> Draft:
        """`graded` names the inputs that are not just spikes."""
        read = [
            *(port for p in self.processes for port in p.in_ports.members),
            *self._outputs.values(),
        ]
        self._feeds = {port: self.ports.feeds(port) for port in read}
        self._readers = Counter(feed.origin for port in read for feed in self._feeds[port])
        self._graded = graded
        for name in (name for name in self.draft.inputs if not self._readers[name]):
            self.findings.problems.append(f"{name}: its port is not connected to the output's")
        joining = [p for p in self.processes if stock_kind(p) in connections.KINDS]
        owners = [self._settings[p] for p in self.processes if p not in joining]
        for s in owners:
            self._add_node(s)
        for s in (s for s in owners if self._computes(s.process)):
            self._gather(s.name, self._feeds[s.process.a_in])
        for name, port in self._outputs.items():
            source = self._read(port, name, wants_values=True, may_be_input=False)
            shape = tuple(map(int, port.shape))
            self.draft.outputs.append(Output(name, source.name, source.signal, shape))
        edges = [self._edge(self._settings[process]) for process in joining]
        for process, edge in zip(joining, edges, strict=True):
            edge.target = self._targets.get(process) or self._sender(process.a_out)
        self.draft.edges += edges
        return self.draft

    def wants_values(self, name: str) -> bool:
        """Whether some process makes more of an input than whether it is zero."""
        for process in self.processes:
            is_binary = not self._settings[process].given("num_message_bits", 1)
            for port in process.in_ports.members:
                is_flag = port.name == "s_in_bap" or (port.name == "s_in" and is_binary)
                if not is_flag and any(feed.origin == name for feed in self.ports.feeds(port)):
                    return True
        return False

    def _add_node(self, s: Settings) -> None:
        process = s.process
        self._senders[process.s_out] = s.name
        node = self.draft.nodes[s.name] = Node(tuple(map(int, process.s_out.shape)))
        if stock_kind(process) == _SOURCE:
            data = s.integers("data", process.data.shape, fixed.ACTIVATION, is_cast=True)
            node.pattern = frozen(data.reshape(node.size, -1).T)
            return
        is_rewarded = type(process) in self._rewarded
        node.neuron, node.parameters = neurons.read_neuron(s, "LIF" if is_rewarded else s.kind)
        extra = [p for p in process.out_ports.members if p.name != "s_out" and p.out_connections]
        extra += [p for p in process.in_ports.members if p.name != "a_in" and self._feeds[p]]
        if extra and not is_rewarded:
            names = ", ".join(port.name for port in extra)
            s.refuse(f"its model never serves {names}, so Lava hangs. Post spikes are on s_out.")

    def _port_node(self, name: str, port: Port) -> str:
        self.draft.nodes[name := self._name(name)] = Node(tuple(map(int, port.shape)))
        return name

    def _sender(self, origin: Port | str) -> str:
        """The input or node that has an origin's values."""
        if isinstance(origin, str):
            return origin
        if origin not in self._senders:
            process, s = origin.process, self._settings[origin.process]
            if origin.name == "s_out_bap" and s.name in self.draft.nodes:
                return s.name
            name = self._senders[origin] = self._port_node(f"{s.name}.{origin.name}", origin)
            if stock_kind(process) in connections.KINDS:
                self._targets[process] = name
            elif type(process) in self._rewarded and origin.name == "s_out_y1":
                self.draft.nodes[name].neuron = neurons.read_post_trace(s)
                self._gather(name, self.ports.feeds(process.s_out))
            elif type(process) in self._rewarded and origin.name == "s_out_y2":
                self._gather(name, self._feeds[process.a_third_factor_in])
        return self._senders[origin]

    def _source(self, name: str, wants_values: bool) -> Source:
        has_values = name in self.draft.nodes and self.draft.nodes[name].sends_values
        return Source(name, "membrane" if wants_values and has_values else "spikes")

    def _gather(self, node: str, feeds: list[Feed]) -> None:
        """Have a node receive the sum of `feeds`, in the step in which they are sent."""
        for feed in feeds:
            process = getattr(feed.origin, "process", None)
            is_connection = stock_kind(process) in connections.KINDS
            if is_connection and feed.is_straight and self._readers[feed.origin] == 1:
                self._targets[process] = node
                continue
            source, size = self._source(self._sender(feed.origin), True), feed.order.size
            starts, sources = frozen(np.arange(size + 1)), frozen(feed.order.ravel(), np.int32)
            wire = Synapses(None, None, "", frozen(np.ones(size), np.int16), 0, delay=-1)
            wiring, name = Wiring(starts=starts, sources=sources), f"{source.name} to {node}"
            self.draft.edges.append(Edge(self._name(name), source, node, wire, wiring))

    def _read(self, port: Port, name: str, wants_values: bool, may_be_input: bool = True) -> Source:
        """One source for a port. Where that takes a sum or a reordering, it is a new node."""
        feeds = self._feeds[port]
        if len(feeds) == 1 and feeds[0].is_straight:
            origin = feeds[0].origin
            fits = may_be_input and (wants_values or origin not in self._graded)
            if fits or not isinstance(origin, str):
                return self._source(self._sender(origin), wants_values)
        self._gather(node := self._port_node(name, port), feeds)
        return self._source(node, wants_values)

    def _edge(self, s: Settings) -> Edge:
        process = s.process
        fed = [port.name for port in process.in_ports.members if self._feeds[port]]
        synapses, wiring, is_graded = connections.read_connection(s, fed)
        source = self._read(process.s_in, f"{s.name}.s_in", is_graded)
        factors = {
            f"{key}_in": self._read(getattr(process, f"s_in_{key}"), f"{s.name}.s_in_{key}", True)
            for key in getattr(synapses.rule, "ports", ())
        }
        return Edge(s.name, source, "", synapses, wiring, factors)


def _why_not(process: Process) -> str:
    if kind := stock_kind(process):
        known = (name.partition(".")[2] for name in (*neurons.KINDS, *connections.KINDS))
        return _REASONS.get(kind, f"is not among {', '.join(known)} and the source RingBuffer")
    hint = ". If it is the RSTDPLIF of Lava's tests, name its class in reward_neurons"
    return "is not a stock process" + hint * hasattr(process, "s_out_y1")
