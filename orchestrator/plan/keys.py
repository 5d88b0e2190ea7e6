"""Each state is named by a hash of everything that has influenced it so far."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairtrain.data.faceset import FaceSet
from fairtrain.settings import Settings
from fairtrain.training import schedule
from orchestrator.plan.code import LOOP, Code
from orchestrator.plan.hashing import digest
from orchestrator.plan.inputs import Files, Inputs
from orchestrator.plan.monitors import Monitor
from orchestrator.plan.pretrained import Pretrained
from orchestrator.spec.settings import RunSettings, effective
from orchestrator.store.records import Acceptance

NOT_HASHED = {"extra_epochs", "compile", "validate_every", "best_metric", "best_group"}


@dataclass(frozen=True)
class CodeVersion:
    """The code of a run's components: today's, or an earlier state of it that the user has accepted."""

    fingerprints: Mapping[str, str]
    settings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The settings that a component had then, where they are known."""
    mixed: str = "mixed"
    """What `train.precision: mixed` is hashed as. Format 1 went by the device of the machine that planned."""

    def before(self, accepted: Acceptance) -> Iterator["CodeVersion"]:
        edits = {
            part: was for part, (was, now) in accepted.changes.items() if self.fingerprints.get(part) == now
        }
        for mixed in (("float16", "float32") if accepted.format == 1 else (self.mixed,)) if edits else ():
            settings = {part: names for part, names in accepted.settings.items() if part in edits}
            yield CodeVersion({**self.fingerprints, **edits}, {**self.settings, **settings}, mixed)


@dataclass(frozen=True)
class Chain:
    """The hashes from which a row's keys follow, for any seed."""

    start: str
    epochs: tuple[str | None, ...]
    """For each epoch, the method's values that act in it."""
    code: Mapping[str, str] = field(compare=False)

    def keys(self, seed: int) -> list[str]:
        """The state after 0, 1, ... epochs."""
        keys = [digest(self.start, seed)]
        for acting in self.epochs:
            keys.append(digest(keys[-1], acting))
        return keys


def sections(settings: RunSettings) -> dict[str, Settings]:
    """The settings that train a run, by the component that they belong to."""
    named = {
        f"{kind} {getattr(settings, kind).name}": getattr(settings, kind)
        for kind in ("model", "loss", "method")
    }
    return {LOOP: settings.train, **named}


class RowKeys:
    """Works out a row's chains: that of today's code, and then those of accepted code."""

    def __init__(
        self, settings: RunSettings, faces: FaceSet, code: Code, inputs: Inputs, monitor: Monitor | None
    ) -> None:
        self.monitor, self.pretrained = monitor, Pretrained.of(settings.model)
        self.settings, self.faces, self.code, self.inputs = settings, faces, code, inputs
        self.sections = sections(settings)
        self.influences = schedule.method_influence(settings.setup)
        self.files: Files = {}
        """The content of each file that went into the chains."""
        self.today = CodeVersion({part: code[part].hash for part in self.sections})

    def chains(self, accepted: Sequence[Acceptance]) -> list[Chain]:
        versions = [self.today]
        for acceptance in reversed(accepted):
            found = [earlier for version in versions for earlier in version.before(acceptance)]
            versions += [version for version in found if version not in versions]
        return list(dict.fromkeys(map(self._chain, versions)))

    def _chain(self, version: CodeVersion) -> Chain:
        loop, model, loss, method = self.sections
        train = {key: value for key, value in effective(self.settings.train).items() if key not in NOT_HASHED}
        if train["precision"] == "mixed":
            train["precision"] = version.mixed
        if self.monitor and self.monitor.best:
            train["best"] = [self.monitor.stamp, self.monitor.best]
        if schedule.samples_by_attributes(self.settings.setup):
            train["attributes"] = self.faces.attribute_fingerprint
        network = effective(self.settings.model)
        network |= {"pretrained": self.pretrained.hash} if self.pretrained else {}
        values = [
            self._hashable(model, network, version),
            self._hashable(loss, effective(self.settings.loss), version),
        ]
        start = digest(
            [*values, self._hashable(loop, train, version), self.settings.resources.workers],
            self.faces.fingerprint,
            [version.fingerprints[part] for part in (loop, model, loss)],
        )
        attributes = (
            self.faces.attribute_fingerprint if schedule.uses_attributes(self.settings.setup) else None
        )
        epochs = tuple(
            None
            if acting is None
            else digest(self._hashable(method, acting, version), version.fingerprints[method], attributes)
            for acting in self.influences
        )
        used = [loop, model, loss, *([method] if any(epochs) else [])]
        return Chain(start, epochs, {part: version.fingerprints[part] for part in used})

    def _hashable(self, part: str, values: Any, version: CodeVersion) -> Any:
        if isinstance(values, dict):
            values = {key: value for key, value in values.items() if self._counts(part, key, version)}
        return self.inputs.hashable(values, part, self.files)

    def _counts(self, part: str, key: str, version: CodeVersion) -> bool:
        """A setting at its default shapes nothing if the code of that time lacked it, or never reads it."""
        section = self.sections[part]
        declared = type(section).model_fields.get(key)
        if declared is None or key == "name":
            return True
        read = self.code[part].is_plugin or any(key in self.code[each].mentions for each in (part, LOOP))
        if read and key in version.settings.get(part, [key]):
            return True
        return bool(getattr(section, key) != declared.get_default(call_default_factory=True))
