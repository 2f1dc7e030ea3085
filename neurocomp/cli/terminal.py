"""What the commands print, and how they exit. Users' names are text here, never markup."""

import json
import sys
from typing import Any

from rich.console import Console
from rich.table import Table

NOT_PASSED, BAD_INPUT = 1, 2


def announce(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    table = Table(
        title=title.capitalize(),
        title_justify="left",
        title_style="bold",
        box=None,
        padding=(0, 0, 0, 1),
    )
    for column in rows[0]:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*row.values())
    Console(markup=False, emoji=False, highlight=False).print(table, "")


def print_notes(sections: dict[str, list[str]]) -> None:
    for title, lines in sections.items():
        print("\n  ".join([title.capitalize(), *lines]))
