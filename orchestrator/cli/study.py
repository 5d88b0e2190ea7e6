"""The commands that take a study file: `run` and `plan`; and `init` and `schema`, which help to write one."""

import json as json_module
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    set: Annotated[tuple[str, ...], Parameter(json_list=False)] = ()
    """KEY=VALUE, where KEY is a dotted run setting or `seeds`. May be repeated."""
    results: str = "results"
    """The folder, or s3://bucket/prefix, for outputs and the store."""
    recipe: Path | None = None
    """A recipe to use in place of the study's own."""
    address: str | None = None
    """An existing Ray cluster to run on: `auto` or HOST:PORT. By default a private Ray is started."""
    gpus: str | None = None
    """The GPUs of this machine to use, such as `0,2`, or `none` to train on CPUs. By default all."""
    accept_code: bool = False
    """Keep what this study trained before the latest edit to its code. The outputs then say so."""

    @property
    def arguments(self) -> dict[str, Any]:
        return {"overrides" if name == "set" else name: value for name, value in vars(self).items()}


DEFAULTS = Options()


def run(spec: Path, /, options: Options = DEFAULTS, *, debug: bool = False) -> int:
    """Do a study's missing work and write its outputs.

    Parameters
    ----------
    spec
        The study's YAML file.
    debug
        Run in this process, without Ray, so that a breakpoint works.
    """
    from orchestrator.api import run_study
    from orchestrator.display import Display

    display = Display()
    run_study(spec, **options.arguments, debug=debug, display=display)
    return int(display.failures > 0)


def plan(spec: Path, /, options: Options = DEFAULTS, *, probe: bool = False, json: bool = False) -> None:
    """List a study's missing work. Nothing is stored.

    Parameters
    ----------
    spec
        The study's YAML file.
    probe
        Time a few steps on this machine, to estimate device-hours, wall time, peak memory and disk.
    json
        Print JSON.
    """
    from orchestrator.api import plan_study
    from orchestrator.cli.plan_view import show_plan

    summary = asdict(plan_study(spec, **options.arguments, probe=probe))
    if not probe:
        del summary["cost"]
    if json:
        print(json_module.dumps(summary, indent=2))
    else:
        show_plan(summary)


def init() -> None:
    """Write the shipped studies to ./studies. Files that are there already stay as they are."""
    from orchestrator.spec.shipped import write_studies

    written, kept = write_studies(Path("studies"))
    print(f"Wrote {written} files to studies/" + (f", and kept the {kept} that were there." if kept else "."))
    print("Try: python -m orchestrator run studies/lambda_sweep.yaml")


def schema(*, markdown: bool = False) -> None:
    """Print the JSON Schema of a study file, for editors.

    Parameters
    ----------
    markdown
        Print the reference of all keys instead.
    """
    from orchestrator.spec.reference import json_schema, reference

    print(reference() if markdown else json_module.dumps(json_schema(), indent=1, ensure_ascii=False))
