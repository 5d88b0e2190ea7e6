"""The commands that take a study file: `run` and `plan`; and `init` and `schema`, which help to write one."""

import json as json_module
import os
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from fairtrain.errors import InputError

if TYPE_CHECKING:
    from orchestrator.execution.cluster import Cluster
    from orchestrator.plan.study import StudyPlan
    from orchestrator.spec.study import Study


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    set: Annotated[tuple[str, ...], Parameter(json_list=False)] = ()
    """KEY=VALUE, where KEY is a dotted run setting or `seeds`. May be repeated."""
    results: Path = Path("results")
    """The folder for outputs and the store."""
    recipe: Path | None = None
    """A recipe to use in place of the study's own."""
    address: str | None = None
    """An existing Ray cluster to run on: `auto` or HOST:PORT. By default a private Ray is started."""
    gpus: str | None = None
    """The GPUs of this machine to use, such as `0,2`, or `none`. By default all."""
    accept_code: bool = False
    """Count this study's results from older code as current."""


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
    if debug and options.address:
        raise InputError("--debug runs without Ray, so it cannot be given with --address.")
    study, cluster = _load(spec, options)
    from orchestrator.cli.display import Display
    from orchestrator.execution.launch import run_inline, run_on_ray
    from orchestrator.execution.session import Session
    from orchestrator.store.locks import running

    planned = _plan(study, cluster, options)
    with running(planned.store, study.name):
        display = Display(planned)
        session = Session(planned, display)
        with display.live() if session.unfinished and not debug else nullcontext():
            if session.unfinished and debug:
                run_inline(session)
            elif session.unfinished:
                run_on_ray(session, cluster)
            display.finish()
    return int(session.failures > 0)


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
    study, cluster = _load(spec, options)
    from orchestrator.cli.plan_view import show_plan
    from orchestrator.plan.summary import summarise_plan

    summary = summarise_plan(_plan(study, cluster, options), probe)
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


def _load(spec: Path, options: Options) -> tuple["Study", "Cluster"]:
    # `ray job submit` sets this variable, and a job belongs on the cluster that it was submitted to.
    address = options.address or ("auto" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None)
    if options.gpus is not None and address:
        raise InputError("--gpus chooses among this machine's GPUs. On a cluster, set resources.accelerator.")
    from orchestrator.plan.devices import choose_gpus

    choose_gpus(options.gpus)
    from orchestrator.execution.cluster import Cluster
    from orchestrator.spec.study import load_study

    return load_study(spec, options.set, options.recipe), Cluster(address)


def _plan(study: "Study", cluster: "Cluster", options: Options) -> "StudyPlan":
    from orchestrator.plan.study import StudyPlan
    from orchestrator.store import Store

    return StudyPlan(study, Store(options.results), cluster.capacity(), options.accept_code)
