"""The `data` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fairtrain.data.inspection import Description

MAX_VALUES_SHOWN = 20


def inspect(
    path: Path,
    *,
    group: str | None = None,
    attributes: Path | None = None,
    landmarks: Path | None = None,
    pairs: Path | None = None,
    race_codes: str | None = None,
    full: bool = False,
    json: bool = False,
) -> None:
    """Describe a data set: its images, identities, groups, image sizes and problems.

    Parameters
    ----------
    path
        A folder, manifest, RecordIO set, .bin file, pairs.txt, or the folder of RFW or IJB.
    group
        The attribute that is the demographic group.
    attributes
        A table of attributes, or BUPT's race list.
    landmarks
        A table of five landmarks for each image.
    pairs
        A list of pairs in LFW's format.
    race_codes
        The races that a list's codes 0, 1, ... stand for, with commas between them.
    full
        Decode every image, and not a sample of 5,000.
    json
        Print JSON alone.
    """
    from dataclasses import asdict
    from json import dumps

    from fairtrain.data.inspection import describe
    from fairtrain.data.sources import open_faces
    from fairtrain.errors import InputError

    races = _names(race_codes) if race_codes else None
    faces = open_faces(path, group, attributes=attributes, landmarks=landmarks, pairs=pairs, race_codes=races)
    description = describe(faces, full)
    if json:
        print(dumps(asdict(description), indent=2))
    else:
        _show(description)
    if description.unreadable:
        raise InputError(description.problems[0])


def annotate(
    path: Path,
    *,
    classifier: Path,
    attribute: str,
    classes: str,
    output: Path,
    landmarks: Path | None = None,
    size: int = 112,
    scaling: Literal["signed", "unit", "imagenet"] = "signed",
    device: str = "cpu",
) -> None:
    """Label each identity with your attribute classifier, and write a model-labelled attribute table.

    Parameters
    ----------
    path
        The data set.
    classifier
        An .onnx, .pt2 or TorchScript model, or a .py file that defines classify(images). Loading it can run
        its code.
    attribute
        The name of the new attribute, such as gender.
    classes
        The names of the classifier's outputs, in order, with commas between them.
    output
        The CSV file to write.
    landmarks
        A table of five landmarks for each image, by which they are aligned first.
    size
        Side of the classifier's square RGB input, in pixels.
    scaling
        The pixel values it expects: -1 to 1, 0 to 1, or ImageNet's mean and deviation.
    device
        cpu or cuda.
    """
    from fairtrain.data import annotation
    from fairtrain.data.sources import open_faces

    annotation.check_destination(output, attribute)
    model = annotation.load_classifier(classifier, device)
    faces = open_faces(path, landmarks=landmarks, grouped=False)
    labels = annotation.annotate(faces, model, _names(classes), size, scaling, device)
    annotation.write_annotations(output, faces, attribute, labels, classifier.name)
    counts = ", ".join(f"{name} {(labels.codes == code).sum():,}" for code, name in enumerate(labels.names))
    print(f"Wrote {output}. Model-labelled identities: {counts}. Use it as data.attributes.")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _show(found: "Description") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    totals = {
        "images": found.images,
        "identities": found.identities,
        "templates": found.templates,
        "listed pairs": found.pairs,
    }
    sizes = [f"{size} ({count:,})" for size, count in found.sizes.items()]
    lines = [
        found.source,
        ", ".join(f"{count:,} {name}" for name, count in totals.items() if count is not None),
        f"Sizes of the {found.checked:,} images decoded: {', '.join(sizes[:5])}{', ...' if sizes[5:] else ''}"
        + (", aligned by their landmarks" if found.aligned_by_landmarks else ""),
        f"Group: {found.group or 'none'}",
    ]
    console.print("\n".join(lines), soft_wrap=True)
    table = Table("Attribute", "Value", box=box.SIMPLE_HEAD)
    for heading in ("Identities", "Images"):
        table.add_column(heading, justify="right")
    for name, values in found.attributes.items():
        if len(values) > MAX_VALUES_SHOWN and name != found.group:
            table.add_row(name, f"({len(values):,} values)")
            continue
        for value, counts in values.items():
            table.add_row(name, value, *("" if count is None else f"{count:,}" for count in counts.values()))
    if found.attributes:
        console.print(table)
    for note in found.notes:
        console.print(f"Note: {note}", soft_wrap=True)
    for problem in found.problems:
        console.print(f"Problem: {problem}", style="yellow", soft_wrap=True)
    if not found.problems:
        console.print("No problems found.")
