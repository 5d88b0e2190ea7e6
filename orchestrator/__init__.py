"""Fair face recognition studies, from one YAML file to ablation tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.api import plan_study, run_study
    from orchestrator.report.results import load_results

__all__ = ["load_results", "plan_study", "run_study"]


def __getattr__(name: str) -> Any:
    # torch and Polars each take longer to import than `--help` may take in all.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "orchestrator.report.results" if name == "load_results" else "orchestrator.api"
    return getattr(import_module(home), name)
