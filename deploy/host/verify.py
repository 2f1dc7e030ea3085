"""Runs this bundle in Lava or on a Loihi 2, and reports the first difference from neurocomp.

The exit status is 0 if there is none, 1 if there is one, and 2 if the run failed.
"""

import json
from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from lavahost.command import exit_with, read_json, samples
from lavahost.session import Session

BUNDLE = Path(__file__).resolve().parent
Difference = dict[str, Any]


def compare(expected: np.ndarray, found: np.ndarray) -> tuple[list[int], Difference] | None:
    if expected.shape != found.shape:
        raise ValueError(f"the bundle is damaged: it expects {expected.shape} for {found.shape}")
    places = np.argwhere(expected != found)
    if not len(places):
        return None
    first = tuple(places[0])
    return places[0].tolist(), {"expected": int(expected[first]), "found": int(found[first])}


def first_in_sample(
    about: Any, expected: Mapping[Any, np.ndarray], found: Mapping[Any, np.ndarray]
) -> Difference | None:
    """In the chip's time, since that one may be the cause of the others."""
    differences = []
    for (layer, signal), values in found.items():
        if differs := compare(expected[layer, signal], values):
            (step, neuron), both = differs
            place = {"step": step, "layer": layer, "signal": signal, "neuron": neuron}
            time = about["layers"][layer]["lag"] + about["period"] * step
            differences.append((time, place | both))
    return min(differences, key=lambda pair: pair[0])[1] if differences else None


def first_difference(session: Session, bundle: Any) -> Difference | None:
    about, given = session.about, np.load(BUNDLE / "inputs.npz")
    inputs = {name: given[f"input{k}"] for k, name in enumerate(about["inputs"])}
    with np.load(BUNDLE / "expected.npz") as file:
        stored = dict(file)
    wanted = {tuple(signal): stored[f"signal{k}"] for k, signal in enumerate(bundle["signals"])}
    for sample, found in enumerate(samples(session, inputs)):
        expected = {signal: values[:, sample] for signal, values in wanted.items()}
        if difference := first_in_sample(about, expected, found):
            return {"sample": sample} | difference
    for variable, values in session.learned().items():
        if differs := compare(stored[variable], values):
            facts = about["learned"][variable]
            place = {"learned": facts["key"] or "weights", "of": facts["owner"]}
            return place | {"index": differs[0]} | differs[1]
    return None


def main() -> int:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["lava", "loihi2"], help="instead of the recipe's")
    parser.add_argument("--voltages", action="store_true", help="compare every voltage too")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    options, bundle = parser.parse_args(), read_json(BUNDLE / "bundle.json")
    target = options.target or bundle["target"]
    signals = bundle["signals"] if options.voltages else bundle["signals"][: bundle["essential"]]
    with Session(BUNDLE, map(tuple, signals), target) as session:
        difference = first_difference(session, bundle)
    where = "Lava's CPU models" if target == "lava" else "Loihi 2"
    if options.json:
        outcome = {"identical": not difference, "target": target, "difference": difference}
        print(json.dumps(outcome | {key: bundle[key] for key in ("samples", "steps")}, indent=2))
    elif difference:
        place = ", ".join(f"{key} {value}" for key, value in difference.items())
        print(f"First difference on {where}: {place}")
    else:
        print(f"Identical on {where}: {bundle['samples']} samples of {bundle['steps']} steps")
    return 1 if difference else 0


if __name__ == "__main__":
    exit_with(main)
