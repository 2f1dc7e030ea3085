"""The commands that take a program out of neurocomp: `export` and `deploy`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import neurocomp as nc
from neurocomp.cli.files import check_destination, open_model
from neurocomp.cli.options import Json, ModelFile, NirOptions, Seed, output_option, with_groups
from neurocomp.cli.terminal import NOT_PASSED, announce, print_json
from neurocomp.errors import unknown


@with_groups
def export(
    model: ModelFile,
    nir_options: NirOptions,
    to: Annotated[str, typer.Option(help="The only choice is lava.")] = "lava",
    output: Annotated[Path | None, output_option("The new folder; by default NAME_lava.")] = None,
    learn: Annotated[bool, typer.Option("--learn", help="Switch the rules on.")] = False,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Write a script and its arrays that run in Lava without neurocomp."""
    from neurocomp.backends.lava.export import script_of, write_folder
    from neurocomp.storage import new_folder

    if to != "lava":
        raise unknown("format", to, ["lava"])
    opened, output = open_model(model, nir_options), output or Path(f"{model.stem}_lava")
    script = script_of(opened, (), learn, seed)
    with new_folder(output) as folder:
        write_folder(script, folder)
    if as_json:
        return print_json({"folder": str(output), "generated": script.generated})
    if script.generated:
        print(f"These are generated, and so run on the CPU only: {', '.join(script.generated)}")
    print(f"Wrote {output / 'network.py'}. To run it: python {output / 'run.py'} x.npy -o out.npz")


def deploy(
    recipe_file: Annotated[Path, typer.Argument(metavar="RECIPE", help="A .toml recipe.")],
    output: Annotated[Path | None, output_option("The new folder; by default NAME_bundle.")] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write the HTML report here too, even if it fails.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compile, validate and bundle by a recipe. Exit status 1, and no bundle, if it fails."""
    from neurocomp.cli.sources import Sources
    from neurocomp.deployment.bundle import write_bundle
    from neurocomp.deployment.recipe import Recipe
    from neurocomp.storage import new_folder, require_unused

    recipe, output = Recipe.read(recipe_file), output or Path(f"{recipe_file.stem}_bundle")
    require_unused(output)
    if report:
        check_destination(report, recipe_file)
    sources, data = Sources(recipe_file, recipe.data), recipe.data
    program, x = _compile(recipe, sources)

    announce("Validating")
    labels = sources.labels(data.labels) if data.labels else None
    outcome = nc.validate(
        program,
        x,
        labels,
        recipe.learn,
        seed=recipe.seed,
        tolerances=recipe.limits(),
        progress=True,
    )
    if report:
        outcome.write_html(report)
    figures = None
    if outcome.passed and recipe.check:
        result = nc.run(program, x, learn=recipe.learn, seed=recipe.seed, progress=True)
        figures = sources.figures(recipe.check, program=program, result=result)
    passed = bool(outcome.passed and (not figures or figures["passed"]))

    if passed:
        announce("Bundling")
        inputs = {name: values[:, : recipe.bundle_samples] for name, values in x.items()}
        with new_folder(output) as folder:
            write_bundle(program, inputs, folder, recipe.target, recipe.learn, recipe.seed)
            outcome.write_html(folder / "report.html")
    if as_json:
        summary = {"passed": passed, "bundle": str(output) if passed else None}
        print_json(summary | {"validation": outcome.to_dict(), "check": figures})
    else:
        print(outcome)
        if figures:
            listed = "".join(f"\n  {k}: {v:.4g}" for k, v in figures.items() if k != "passed")
            print(f"Check {recipe.check}: {'passed' if passed else 'failed'}{listed}")
        print(f"Wrote {output}. On the host: sbatch job.slurm" if passed else "Nothing was bundled")
    if not passed:
        raise typer.Exit(NOT_PASSED)


def _compile(recipe: Any, sources: Any) -> tuple["nc.Program", dict[str, Any]]:
    """The program and its input, which in a closed loop depends on it."""
    from neurocomp.backends.lava.backend import require_fit_for_chip
    from neurocomp.profile import load_profile

    profile, data = load_profile(sources.profile(recipe.profile)), recipe.data
    announce(f"Reading {recipe.model.source}")
    network = sources.network(recipe.model)
    announce(f"Compiling for {profile.name}")
    calibration = sources.values(data.calibration, network) if data.calibration else None
    program = nc.compile(
        network, profile, calibration, data.input_range and tuple(data.input_range)
    )
    if recipe.target == "loihi2":
        require_fit_for_chip(program)
    announce(f"Reading {data.input}")
    x = sources.values(data.input, network, recipe.learn, program=program, seed=recipe.seed)
    return program, x
