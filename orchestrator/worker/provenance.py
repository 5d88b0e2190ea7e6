"""Where and with what a result was made."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from orchestrator.plan.runs import RunPlan
from orchestrator.spec.plugins import Plugins
from orchestrator.store.records import Provenance

UNKNOWN = Provenance(finished="", device="unknown", threads=0, workers=0, versions={}, code={})


def provenance(
    run: RunPlan, device: torch.device, plugins: Plugins, accepted: Mapping[str, str]
) -> Provenance:
    return Provenance(
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        threads=torch.get_num_threads(),
        workers=run.scaling.workers,
        versions=_versions() | plugins.packages,
        code=dict(run.code),
        precision=run.settings.train.effective_precision(device.type),
        plugins=plugins.key,
        accepted=dict(accepted),
    )


@cache
def _versions() -> dict[str, str]:
    packages = (
        "fair-face-orchestrator",
        "torch",
        "numpy",
        "pillow",
        "simplejpeg",
        "timm",
        "kornia",
        "ray",
        "optuna",
    )
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
