"""A network or program as plain data, for the terminal, JSON and the report page alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurocomp.cost import Cost
from neurocomp.network import Network
from neurocomp.placement.check import usage
from neurocomp.placement.model import count_chips
from neurocomp.program import GeneratedRule, Placement, Program, network_of
from neurocomp.program.parts import WEIGHT_ERROR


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
                "to": c.target + f".{network.receptor_name(c)}" * bool(c.receptor),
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
    if program.placement:
        _add_placement(summary, program, program.placement)
    errors = {a.subject: a.error for a in program.approximations if a.description == WEIGHT_ERROR}
    for row in summary["connections"]:
        parts = [s for s in program.synapses if s.connection == row["name"]]
        synapses = parts[0]
        row.update(bits=program.profile.of(synapses.target).synapse.weight_bits, copies=len(parts))
        row.update(sign=synapses.sign_mode, exponent=synapses.exponent, wait=synapses.delay)
        row["error"] = errors.get(row["name"], 0.0)
        row["chip_rule"] = None
        if rule := synapses.rule:
            row["learning"] = "needs microcode" if isinstance(rule, GeneratedRule) else "stock"
            row["chip_rule"] = "; ".join([row["learning"], *rule.equations()])


def _add_placement(summary: dict[str, Any], program: Program, placement: Placement) -> None:
    assert program.profile.system
    used, memory = usage(program)
    chips = count_chips(placement.sites, program.profile.system)
    fullest = {key: used[key].max() / getattr(program.profile.core, key) for key in used}
    summary.update(cores=len(placement.sites), chips=chips, fullest_core=fullest)
    for row in summary["layers"]:
        cores = np.unique(placement.cores[row["name"]])
        row.update(cores=len(cores), bytes=round(memory[row["name"]]))
    for row in summary["connections"]:
        parts = zip(program.synapses, placement.storage, strict=True)
        row["storage"] = sorted({kind for s, kind in parts if s.connection == row["name"]})


def headline(summary: dict[str, Any]) -> str:
    """Of a program."""
    processes = "stock Lava processes" if summary["stock"] else "needs microcode"
    text = f"for {summary['profile']}: {processes}, latency {summary['latency']}"
    if "cores" in summary:
        counts = (
            f"{summary[k]:,} {k[: -1 if summary[k] == 1 else None]}" for k in ("cores", "chips")
        )
        text += ", " + " on ".join(counts)
    return text


def cost_table(cost: Cost) -> list[dict[str, str]]:
    return [
        {"layer": name}
        | {kind: f"{count:,.0f}" for kind, count in counts.items()}
        | {"µJ": f"{1e6 * cost.energy_by_layer[name]:.3g}"}
        | {"µs a step": f"{1e6 * cost.time_by_layer[name]:.3g}"}
        for name, counts in cost.counts.items()
    ]


# Too long for a table's column.
_NOTES = {"rule": "rule", "chip_rule": "on the chip"}
_TABLES = ("inputs", "layers", "connections", "outputs")


_USUAL = {"delay": 0, "wait": 0, "copies": 1, "kind": "dense"}
_FORMATS: dict[str, Callable[[Any], str]] = {
    "error": "{:.2%}".format,
    "bytes": "{:,}".format,
    "storage": ", ".join,
}


def tables(summary: dict[str, Any]) -> dict[str, list[dict[str, str]]]:
    """Without the columns that say nothing, so that the rest fits a screen."""
    result = {}
    for title in _TABLES:
        rows = [_condensed(row) for row in summary[title]]
        hidden = {"equations", "size", "dendrites", "learning", *_NOTES}
        hidden |= {k for k, usual in _USUAL.items() if all(row.get(k) == usual for row in rows)}
        result[title] = [
            {k: _FORMATS.get(k, _text)(v) for k, v in row.items() if k not in hidden}
            for row in rows
        ]
    return result


def _condensed(row: dict[str, Any]) -> dict[str, Any]:
    if "exponent" not in row:
        return row
    sign = {"mixed": "±", "excitatory": "+", "inhibitory": "-"}[row["sign"]]
    rest = {k: v for k, v in row.items() if k not in ("kind", "sign", "bits", "exponent")}
    return rest | {"weights": f"{sign}{row['bits']} bits, 2^{row['exponent']}"}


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
