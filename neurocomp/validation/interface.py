"""`nc.validate`: run both arithmetics on the same input, and say how far they part, and why."""

import platform
from collections.abc import Iterator
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import numpy as np

from neurocomp import __version__
from neurocomp.backends.job import Job, Progress
from neurocomp.errors import require
from neurocomp.program import Program
from neurocomp.progress import reporting
from neurocomp.runtime import check_options, execute
from neurocomp.validation.bench import Bench
from neurocomp.validation.findings import Doctor
from neurocomp.validation.hashes import hash_of, hashes_of_input
from neurocomp.validation.judge import Judge
from neurocomp.validation.layer_errors import layer_errors
from neurocomp.validation.report import Report
from neurocomp.validation.rule_errors import rule_error
from neurocomp.validation.sources import OwnError
from neurocomp.validation.tolerances import Tolerances, as_tolerances
from neurocomp.validation.verdict import Check, Comparison


def judge_of(
    what: str,
    program: Program,
    x: Any,
    labels: Any,
    learn: bool,
    seed: int | None,
    tolerances: Tolerances | None,
    backend: str = "cpu",
) -> Judge:
    require(
        isinstance(program, Program),
        f"{what} takes a Program, not a {type(program).__name__}; see nc.compile",
    )
    check_options(what, program, backend, seed)
    return Judge(Bench.of(program.network, x, labels, learn, seed), as_tolerances(tolerances))


def validate(
    program: Program,
    x: Any,
    labels: Any = None,
    learn: bool = False,
    backend: str = "cpu",
    seed: int | None = None,
    tolerances: Tolerances | None = None,
    progress: Progress | bool | None = None,
    explain: bool = True,
) -> Report:
    """Compare `program` with its float network on `x` of shape [T, B, ...].

    With `labels`, the class of a sample is the neuron whose first output sums highest over time.
    With `explain`, the sources of error are measured, and after a failure changes are tried.
    """
    judge = judge_of("validate", program, x, labels, learn, seed, tolerances, backend)
    bench = judge.bench
    with reporting(progress, "Validating", bench.steps * bench.samples) as report:
        found = judge.compare(program, report if backend == "cpu" else Job.progress)
        elsewhere = [] if backend == "cpu" else [_on_back_end(bench, program, backend, report)]
    errors = tuple(_own_errors(judge, found)) if explain else ()
    findings = Doctor(judge, found, progress is True).findings(errors) if found.failures else ()
    gaps = ["no layer has a learning rule"] * (bool(learn) and not bench.learn)
    found = replace(found, checks=(*found.checks, *elsewhere), gaps=(*found.gaps, *gaps))
    return Report(
        **vars(found),
        findings=tuple(findings),
        errors=errors,
        cost=bench.cost(program) if explain else None,
        provenance=_provenance(judge, program, backend),
    )


def _on_back_end(bench: Bench, program: Program, backend: str, progress: Progress) -> Check:
    """The integers must be the same everywhere, so all else can be measured on the cpu."""
    job = Job(bench.inputs, (bench.output,), bench.learn, bench.seed)
    ours = execute("cpu", program, job)
    theirs = execute(backend, program, replace(job, progress=progress))
    pairs = [(ours.signals[bench.output], theirs.signals[bench.output])]
    pairs += [(own, theirs.learned.weights[name]) for name, own in ours.learned.weights.items()]
    share = max(float(np.mean(a != b)) for a, b in pairs)
    return Check(f"{backend} against cpu", "results", share, 0.0)


def _own_errors(judge: Judge, found: Comparison) -> Iterator[OwnError]:
    # Layers are tried with what the chip has learned, on top of the float weights.
    weights = {t.name: t.start[0] + t.fixed_change for t in found.learning}
    yield from layer_errors(judge, found.learned.network.with_weights(weights), found.learned)
    limits = {c.subject: c.limit for c in found.checks if c.measure == "weight changes"}
    for trajectory in (t for t in found.learning if t.has_moved):
        yield rule_error(judge.bench.close_up, found.program, trajectory, limits[trajectory.name])


def _provenance(judge: Judge, program: Program, backend: str) -> dict[str, Any]:
    bench = judge.bench
    hashes = {"program": hash_of(program)} | hashes_of_input(bench.inputs, bench.labels)
    versions = {"neurocomp": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: version(name) for name in ("numpy", "numba")},
        "settings": {
            "backend": backend,
            "learn": bench.learn,
            "seed": bench.seed and int(bench.seed),
        },
        "tolerances": asdict(judge.tolerances),
        "hashes": hashes,
    }
