"""Reading a study that was stored in format 1. Its objects stay as they are."""

import re

from orchestrator.store.records import StudyRecord

VERSION = "format1"
"""Format 1 held one version of each study, and gave it no id."""

_EXAMPLE = re.compile(r", such as .*?(?=, occur in |\.(?: The names are numbers.*)?$)")
_PATH = re.compile(r"(?<![\w/])/.*?(?=:? (?:has|gives|lists|left|its|what|\d)|, with identities)")


def migrate(study: StudyRecord) -> StudyRecord:
    study.version = VERSION
    for data in study.data:
        # These notes are printed under tables, and format 1 put paths and people's names in them.
        data.notes = [_PATH.sub("The set", _EXAMPLE.sub("", note)) for note in data.notes]
    for search in study.searches:
        for trial in search.trials:
            trial.reached = trial.states if trial.state == "complete" else []
    return study
