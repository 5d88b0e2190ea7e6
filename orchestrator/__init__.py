"""Fair face recognition studies, from one YAML file to ablation tables."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.report.results import load_results

__all__ = ["load_results"]


def __getattr__(name: str) -> Any:
    # Polars takes longer to import than `--help` may take in all.
    if name == "load_results":
        from orchestrator.report.results import load_results

        return load_results
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
