"""Choosing this machine's GPUs."""

import os

from fairtrain.errors import InputError


def choose_gpus(choice: str | None) -> None:
    """Hide all other GPUs from this process and its workers. Numbers count among those visible now."""
    if choice is None:
        return
    import torch

    count = torch.cuda.device_count()
    numbers = [] if choice == "none" else [part.strip() for part in choice.split(",")]
    if len(set(numbers)) < len(numbers) or not all(
        part.isdecimal() and int(part) < count for part in numbers
    ):
        raise InputError(
            f"--gpus {choice}: this machine has {count} GPUs. Give distinct numbers from 0, such as 0,2, "
            "or none."
        )
    # A scheduler such as SLURM may already have narrowed the choice.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[int(part)] for part in numbers)
