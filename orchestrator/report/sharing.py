"""A study's record as outputs may show it: without this machine's folders, or errors that name people."""

from orchestrator.privacy import absolute_paths, without_folders
from orchestrator.store.records import StudyRecord

PRIVATE = {"rows", "searches", "data", "plugins"}  # the fields that can hold paths


def shareable(study: StudyRecord) -> StudyRecord:
    values = study.model_dump(include=PRIVATE)
    for search in values["searches"]:
        for trial in search["trials"]:
            trial["error"] = trial["error"] and (trial["summary"] or "`status` has the reason")
    if paths := set(absolute_paths(values)):
        values = without_folders(values, paths)
    return StudyRecord.model_validate(dict(study) | values | {"options": []})
