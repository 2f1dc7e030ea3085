"""A network or program as plain data, for the terminal, JSON and the report page alike."""

from typing import Any

from neurocomp.network import Network
from neurocomp.program import Program, network_of


def summarise(model: Network | Program) -> dict[str, Any]:
    network = network_of(model)
    summary: dict[str, Any] = {
        "kind": "network",
        "inputs": [{"name": i.name, "shape": list(i.shape)} for i in network.inputs],
        "layers": [
            {
                "name": p.name,
                "size": p.size,
                "shape": list(network.shape(p.name)),
                "dendrites": p.dendrites,
                "neuron": p.neuron.name,
                "options": dict(p.neuron.options),
                "equations": p.neuron.equations(),
            }
            for p in network.populations
        ],
        "connections": [
            {
                "name": c.name,
                "from": c.source + ".membrane" * (c.signal == "membrane"),
                "to": c.target,
                "kind": c.wiring.kind,
                "delay": c.delay,
                "rule": c.rule and repr(c.rule),
            }
            for c in network.connections
        ],
        "outputs": [
            {"name": o.name, "layer": o.population, "signal": o.signal} for o in network.outputs
        ],
    }
    if isinstance(model, Program):
        _add_integers(summary, model)
    return summary


def _add_integers(summary: dict[str, Any], program: Program) -> None:
    summary.update(
        kind="program",
        profile=program.profile.name,
        latency=program.latency,
        period=program.period,
        stock=program.stock,
        approximations=[str(approximation) for approximation in program.approximations],
    )
    for row in summary["inputs"]:
        row["format"] = str(program.formats[row["name"]])
    for row, layer in zip(summary["layers"], program.layers, strict=True):
        row.update(lag=layer.lag, process="stock" if layer.stock else "needs microcode")
    for row in summary["connections"]:
        synapses = next(s for s in program.synapses if s.connection == row["name"])
        row.update(sign=synapses.sign_mode, exponent=synapses.exponent, wait=synapses.delay)
        row["chip_rule"] = None
        if rule := synapses.rule:
            traces = [f"{t.name}: impulse {t.impulse}, tau {t.tau}" for t in rule.traces]
            row["chip_rule"] = "; ".join([*map(" = ".join, rule.texts().items()), *traces])


# Too long for a table's column.
_NOTES = {"rule": "rule", "chip_rule": "on the chip"}
_TABLES = ("inputs", "layers", "connections", "outputs")


def tables(summary: dict[str, Any]) -> dict[str, list[dict[str, str]]]:
    hidden = {"equations", "size", "dendrites", *_NOTES}
    return {
        title: [{k: _text(v) for k, v in row.items() if k not in hidden} for row in summary[title]]
        for title in _TABLES
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):  # a flag shows as its name, if it is set
        return ", ".join(k if v is True else f"{k} {v}" for k, v in value.items() if v)
    return "x".join(map(str, value)) if isinstance(value, list) else str(value)


def notes(summary: dict[str, Any]) -> dict[str, list[str]]:
    rules = [
        f"{row['name']} {label}: {row[key]}"
        for row in summary["connections"]
        for key, label in _NOTES.items()
        if row.get(key)
    ]
    sections = {"learning": rules, "approximations": summary.get("approximations", [])}
    return {title: lines for title, lines in sections.items() if lines}
