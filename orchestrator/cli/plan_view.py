"""A plan as text."""

from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from orchestrator.text import count, duration


def show_plan(summary: dict[str, Any]) -> None:
    console = Console(highlight=False, markup=False)
    numbers = (Column(heading, justify="right") for heading in ("runs", "done", "epochs to train"))
    table = Table(Column("row", overflow="fold"), *numbers, box=None, pad_edge=False)
    for row in summary["rows"]:
        table.add_row(row["row"], *(f"{row[key]:,}" for key in ("runs", "done", "epochs_to_train")))
    console.print(table)
    lines = [
        f"{each['name']}: {each['trials_done']} of {each['trials']} trials done."
        for each in summary["searches"]
    ]
    bound = "at most " if any(each["trials_done"] < each["trials"] for each in summary["searches"]) else ""
    lines.append(
        f"{count(summary['runs'], 'run')} of {summary['epochs_requested']:,} epochs in all, "
        f"with {bound}{summary['epochs_to_train']:,} to train."
    )
    if cost := summary.get("cost"):
        lines.append(
            f"About {duration(cost['wall_seconds'])} with {count(cost['runs_at_once'], 'run')} at once: "
            f"{cost['device_hours']:.3g} device-hours, "
            f"{decimal(cost['peak_memory_bytes'])} of memory per worker, "
            f"and {decimal(cost['disk_bytes'])} of disk."
        )
    elif summary["epochs_to_train"]:
        lines.append("Add --probe for the time, memory and disk that it will take.")
    for line in lines + summary["notes"]:
        console.print(line, soft_wrap=True)
