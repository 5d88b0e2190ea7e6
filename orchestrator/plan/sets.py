"""What a study's record says about the sets that it reads."""

from collections.abc import Iterable

from fairtrain.data.faceset import FaceSet
from orchestrator.plan.runs import Planner
from orchestrator.spec.settings import RunSettings
from orchestrator.store.records import CountRecord, DataRecord


def describe_sets(planner: Planner, uses: Iterable[tuple[RunSettings, Iterable[str]]]) -> list[DataRecord]:
    """A record for each distinct set, given each row's settings and the names of the sets that it reads."""
    sets = {
        (planner.splits(settings), name): None
        for settings, names in uses
        for name in sorted(names, key=_order)
    }
    records = [_describe(name, splits.named(name), splits.overlap([name])) for splits, name in sets]
    return list({record.model_dump_json(): record for record in records}.values())


def _order(name: str) -> tuple[int, str]:
    return {"train": 0, "validation": 1, "test": 2}.get(name, 3), name


def _describe(name: str, faces: FaceSet, overlap: list[str]) -> DataRecord:
    categories = faces.categories()
    return DataRecord(
        name=name,
        source=faces.source,
        generated=faces.generated,
        fingerprint=faces.fingerprint,
        images=len(faces),
        identities=len(faces.identities),
        counts=[
            CountRecord(attribute=attribute, value=value, identities=people, images=images)
            for attribute, value, people, images in faces.counts()
            if attribute in categories
        ],
        notes=faces.notes + overlap,
    )
