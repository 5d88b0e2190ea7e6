"""Which of the entries count for a row that trains nothing."""

from dataclasses import replace

from fairtrain.models.finished import CHECKPOINT, EMBEDDINGS
from fairtrain.registry import MODELS
from orchestrator.spec.document import Document
from orchestrator.spec.entries import Entry, Setting

TRAINING_ONLY = ("loss", "method")
_ONLY_FOR_FILES = ("weights", "embeddings", "channels", "pixel_range")
_ROWS_OWN = [("variants",), ("grid",), ("search",)]


def for_finished_model(entries: list[Entry]) -> tuple[list[Entry], dict[Setting, str]]:
    """The entries that count, and why the others do not. A row that trains keeps them all."""
    last = {entry.setting[:2]: entry for entry in entries}
    name, weights, embeddings = (last.get(("model", key)) for key in ("name", "weights", "embeddings"))
    epochs = last.get(("train", "epochs"))
    if embeddings and not (epochs and _is_with_or_after(epochs, embeddings, entries)):
        epochs = replace(embeddings, setting=("train", "epochs"), value=0)
        entries = [*entries, epochs]
    if not epochs or epochs.value != 0:
        if weights and _is_onnx(weights):
            raise weights.mistake("an ONNX model can only be scored. Set train.epochs to 0.")
        return entries, {}

    idle = {each: "train.epochs is 0" for each in entries if each.setting[0] in TRAINING_ONLY}
    file = embeddings or (weights if weights and weights.value else None)
    if file and (embeddings or _is_onnx(file) or not _is_plugin(name)):
        # What was written for a network that is trained is not meant for this file.
        idle |= {
            each: "the file describes the model, unless this is written beside train.epochs: 0"
            for each in entries
            if each.setting[0] == "model"
            and each.setting[1] not in _ONLY_FOR_FILES
            and not _is_with_or_after(each, epochs, entries)
        }
        kind = EMBEDDINGS if embeddings else CHECKPOINT
        entries = [*entries, replace(file, setting=("model", "name"), value=kind)]
    kept = [entry for entry in entries if entry not in idle]
    acting = {entry.setting[:2] for entry in kept}
    return kept, {entry.setting[:2]: why for entry, why in idle.items() if entry.setting[:2] not in acting}


def _is_with_or_after(entry: Entry, other: Entry, entries: list[Entry]) -> bool:
    """Whether the entry is at least as much the row's own as the other."""
    if other.key[:1] in _ROWS_OWN:
        return entry.key[:1] in _ROWS_OWN
    if entry.key[:1] != ("base",):
        return True
    documents = [each.document for each in entries if each.key[:1] == ("base",)]
    return other.key[:1] == ("base",) and _place(entry, documents) >= _place(other, documents)


def _place(entry: Entry, documents: list[Document]) -> int:
    return next(number for number, each in enumerate(documents) if each is entry.document)


def _is_plugin(name: Entry | None) -> bool:
    """An unknown name counts as one, so that it is reported."""
    return name is not None and not MODELS.is_built_in(str(name.value))


def _is_onnx(weights: Entry) -> bool:
    return str(weights.value).lower().endswith(".onnx")
