"""A validation report as one HTML file."""

import base64
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from neurocomp import __version__
from neurocomp.report.plots import plot_layer, plot_learning
from neurocomp.report.summary import notes, summarise, tables
from neurocomp.storage import PathLike, atomic_write
from neurocomp.validation.verdict import Report


def _image(figure: Figure) -> str:
    png = BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def write_page(report: Report, path: PathLike) -> None:
    environment = Environment(
        loader=PackageLoader("neurocomp.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["percent"] = "{:.2%}".format
    summary = summarise(report.program)
    page = environment.get_template("page.html.jinja").render(
        report=report,
        layers=[(layer, _image(plot_layer(layer))) for layer in report.layers],
        learning=[(learning, _image(plot_learning(learning))) for learning in report.learning],
        tables=tables(summary),
        notes=notes(summary),
        version=__version__,
    )
    with atomic_write(path) as file:
        file.write(page.encode())
