"""Planning and running a study. The command line, scripts and notebooks all come through here."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from fairtrain.errors import InputError
from orchestrator.display import Display
from orchestrator.execution.cluster import existing_cluster, private_cluster
from orchestrator.execution.inline import InlinePool
from orchestrator.execution.pool import Pool
from orchestrator.execution.ray_pool import RayPool
from orchestrator.execution.session import Session
from orchestrator.plan.capacity import Capacity, chosen_gpus, local_capacity
from orchestrator.plan.study import StudyPlan, plan
from orchestrator.plan.summary import PlanSummary, summarise
from orchestrator.plan.version import plan_notes
from orchestrator.privacy import absolute_paths
from orchestrator.spec.layers import Overrides
from orchestrator.spec.study import load_study
from orchestrator.store import Store
from orchestrator.store.activity import announced, running
from orchestrator.store.outputs import output_folder
from orchestrator.store.versions import find_version
from orchestrator.worker.config import StudyConfig

if TYPE_CHECKING:
    from orchestrator.report.results import Results

Place = str | os.PathLike[str]
BUCKET_VARIABLES = (
    "ACCESS_KEY_ID",
    "SECRET_ACCESS_KEY",
    "SESSION_TOKEN",
    "REGION",
    "DEFAULT_REGION",
    "ENDPOINT_URL",
    "ENDPOINT_URL_S3",
)


def plan_study(
    spec: Place | Mapping[str, Any],
    results: Place = "results",
    overrides: Overrides | None = None,
    *,
    recipe: Place | None = None,
    address: str | None = None,
    gpus: str | None = None,
    accept_code: bool = False,
    probe: bool = False,
) -> PlanSummary:
    """What `run_study` would have to do with the same arguments. Nothing is stored.

    With `probe`, a few steps are timed on this machine, to estimate the cost.
    """
    address = _address(address, gpus)
    planned, store = _plan(spec, results, overrides, recipe, accept_code)
    here, cost = local_capacity(gpus), None
    if probe:
        from orchestrator.plan.cost import estimate

        cost = estimate(planned, _cluster_capacity(address) if address else here, chosen_gpus(gpus))
    return summarise(planned, store, cost)


def run_study(
    spec: Place | Mapping[str, Any],
    results: Place = "results",
    overrides: Overrides | None = None,
    *,
    recipe: Place | None = None,
    address: str | None = None,
    gpus: str | None = None,
    accept_code: bool = False,
    debug: bool = False,
    display: Display | None = None,
) -> "Results":
    """Do a study's missing work, write its outputs, and return what `load_results` would.

    `spec` is a YAML file or the same as a dictionary, and `overrides` has values by dotted key. The other
    arguments are the options of `orchestrator run`. A run that fails raises nothing: see `Results.status`.
    """
    if debug and address:
        raise InputError("--debug runs without Ray, so it cannot be given with --address.")
    address = None if debug else _address(address, gpus)
    planned, store = _plan(spec, results, overrides, recipe, accept_code)
    name, display = planned.study.name, display or Display()
    if not address:
        _check_fits(planned, local_capacity(gpus), debug)

    with announced(store, name) as announcement:
        for note in plan_notes(planned, store):
            display.say(note)
        if other := running(store, name, besides=announcement.name):
            display.say(
                f"The study seems to be running on {other.driver.host} too. If so, work is done twice."
            )
        session = Session(planned, store, display)
        session.begin()
        output_folder(store, name, find_version(store, name))
        if planned.has_work:
            for pretrained in (
                {run.pretrained for run in planned.runs_to_do if run.pretrained} if address else ()
            ):
                pretrained.share(store)
            config = _study_config(planned, store, announcement.name if address else None)
            with (
                _pool(name, config, store, address, gpus, debug, display) as pool,
                display.watching(store, name, announcement, live=not debug) as show,
            ):
                session.run(pool, show)
        return display.finish(store, name)


def _address(address: str | None, gpus: str | None) -> str | None:
    # `ray job submit` sets this variable, and a job belongs on the cluster that it was submitted to.
    address = address or ("auto" if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ else None)
    if gpus not in (None, "none") and address:
        raise InputError("--gpus chooses among this machine's GPUs. On a cluster, set resources.accelerator.")
    return address


def _plan(
    spec: Place | Mapping[str, Any],
    results: Place,
    overrides: Overrides | None,
    recipe: Place | None,
    accept_code: bool,
) -> tuple[StudyPlan, Store]:
    source = Path(spec).expanduser() if isinstance(spec, str | os.PathLike) else spec
    study = load_study(source, overrides or (), Path(recipe).expanduser() if recipe else None)
    store = Store(results)
    return plan(study, store, accept_code), store


def _check_fits(planned: StudyPlan, capacity: Capacity, debug: bool) -> None:
    """This machine will not grow, so work that it has no room for would wait for ever."""
    runs = [segment.run for segment in planned.segments]
    runs += [runs[0] for search in planned.searches if search.trials_left for runs in search.samples]
    for scaling, name in {run.scaling: run.name for run in reversed(runs)}.items():
        if debug and scaling.workers > 1:
            raise InputError("--debug runs in one process, so resources.workers must be 1.")
        if problem := capacity.shortfall(scaling):
            hint = " To train on CPUs, pass --gpus none." * bool(scaling.gpus)
            raise InputError(f'{planned.study.file}: in the row "{name}", {problem}.{hint}')


def _study_config(planned: StudyPlan, store: Store, announcement: str | None) -> StudyConfig:
    if announcement:
        names = [f"AWS_{name}" for name in BUCKET_VARIABLES] if store.results.remote else []
        environment = {name: os.environ[name] for name in names if name in os.environ}
    else:
        environment = {"HOME": str(Path.home())}  # the private Ray has a home of its own
    runs = planned.runs_to_do if announcement else []
    shared = {path for run in runs for path in absolute_paths(run.settings.data.model_dump(mode="json"))}
    shared |= {str(place.path) for run in runs for place, content in run.files.items() if content}
    plugins, folder = planned.study.plugins.json, str(Path.cwd())
    selects = planned.planner.selects
    return StudyConfig(str(store), selects, plugins, folder, tuple(sorted(shared)), announcement, environment)


@contextmanager
def _pool(
    name: str,
    config: StudyConfig,
    store: Store,
    address: str | None,
    gpus: str | None,
    debug: bool,
    display: Display,
) -> Iterator[Pool]:
    if debug:
        yield InlinePool(name, config, local_capacity(gpus), next(iter(chosen_gpus(gpus)), 0), display.say)
        return
    cluster = existing_cluster(address) if address else private_cluster(gpus)
    capacity = Capacity((), gpus == "none") if address else local_capacity(gpus)
    logs = (
        platformdirs.user_log_dir("orchestrator")
        if store.results.remote
        else f"{store.objects.location}/logs"
    )
    display.token = cluster.token
    with closing(RayPool(cluster, name, config, capacity, Path(logs, f"{name}.log"))) as pool:
        yield pool


def _cluster_capacity(address: str) -> Capacity:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(RayPool(existing_cluster(address), "", None, Capacity(()), Path(folder, "log"))) as pool,
    ):
        while not pool.capacity.machines:
            pool.wait(1, lambda _: None)
        return pool.capacity
