"""Checking that what a worker really loads is what the run's keys stand for."""

import sys
from pathlib import Path

from fairtrain.data.splits import Splits
from fairtrain.errors import InputError
from orchestrator.plan.code import Code
from orchestrator.plan.hashing import contents, stamps
from orchestrator.plan.inputs import Input
from orchestrator.plan.runs import RunPlan, set_fingerprint
from orchestrator.privacy import absolute_paths
from orchestrator.spec.imports import SITE_FOLDERS
from orchestrator.store import Store
from orchestrator.worker.opened import Opened


class Guard:
    """Watch `opened` from before the run's components are built. Call `check` before anything is stored."""

    def __init__(self, run: RunPlan, code: Code, splits: Splits, store: Store) -> None:
        if edited := [part for part, planned in run.code.items() if code[part].hash != planned]:
            raise InputError(
                f"The worker's code for {', '.join(edited)} is not the driver's. "
                "Either it was edited after the study started, or a node has another version."
            )
        if edited := [name for name, data in run.data.items() if set_fingerprint(splits, name) != data]:
            raise InputError(f"The worker's {', '.join(edited)} set is not the one that was planned with.")
        self.run, self.store, self.plugins, self._modules = run, store, code.plugins, set(sys.modules)
        self.opened = Opened(code.plugins.modules.keys())
        self._stamps = {place: stamps(place.path) for place in run.files}
        self._different = {
            file
            for place, planned in run.files.items()
            for file, found in contents(
                {k: v for k, v in self._stamps[place].items() if k in planned}
            ).items()
            if found != planned[file]
        }
        self._outputs: set[Input] = set()
        data = absolute_paths(run.settings.data.model_dump(mode="json"))
        self._data = [Path(path).resolve() for path in data]
        self._folders = [path.resolve().parent for path in self.plugins.paths]

    def check(self) -> None:
        read, written, updatable = (
            {path.resolve() for path in set(paths)}
            for paths in (self.opened.read, self.opened.written, self.opened.updatable)
        )
        named: set[Path] = set()
        for place, planned in self.run.files.items():
            before, now = self._stamps[place], stamps(place.path)
            for file in now.keys() | planned.keys():
                named.add(real := file.resolve())
                changed = now.get(file) != before.get(file)
                unused = file not in planned and real not in read
                # torch.save opens its file unseen, so what appears where there was no input is an output too.
                if real in written or (changed and (real in updatable or (unused and not planned))):
                    self._mark(Input(place.component, file))
                    continue
                same = file in planned and file in now and not changed and file not in self._different
                if not (same or unused or self._is_output(Input(place.component, file))):
                    raise InputError(
                        f"{file}, which the {place.component} reads, has changed since the study was "
                        "planned, or this node has another. Run the study again. If a plugin writes the "
                        "file, delete it first, and keep it out of folders of inputs."
                    )
        for file in filter(self._is_users, written - named):
            self._mark(Input("", file))
        for file in filter(self._is_users, read - named):
            if not self._is_output(Input("", file)):
                raise InputError(
                    f"A plugin read {file} by a computed name, so an edit to it would go unnoticed. "
                    "Name the file, or a folder of such files, in one of the plugin's settings."
                )
        self._check_imports()

    def _mark(self, file: Input) -> None:
        """What a plugin writes is no part of a key."""
        if file not in self._outputs:
            self.store.put(file.marker, b"")
            self._outputs.add(file)

    def _is_output(self, file: Input) -> bool:
        if file not in self._outputs and self.store.objects.get(file.marker) is not None:
            self._outputs.add(file)
        return file in self._outputs

    def _is_users(self, file: Path) -> bool:
        """Whether it lies with a plugin, and is not code, faces, or what a library keeps for itself."""
        if file.suffix == ".py" or any(map(file.is_relative_to, self._data)):
            return False
        return file.is_file() and any(
            not any(part.startswith(".") or part in SITE_FOLDERS for part in file.relative_to(folder).parts)
            for folder in self._folders
            if file.is_relative_to(folder)
        )

    def _check_imports(self) -> None:
        if self.plugins.modules and (strangers := self.plugins.strangers(sys.modules.keys() - self._modules)):
            for name in strangers:
                del sys.modules[name]  # or the next run on this worker would not be seen to import it
            raise InputError(
                f"A plugin imported {strangers[0]} by a computed name while training, so an edit to it would "
                "go unnoticed. Import it at the top of the plugin."
            )
        self._modules = set(sys.modules)
