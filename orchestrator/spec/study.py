"""A whole study: its rows and searches, with every mistake found before any work starts."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairtrain.errors import InputError
from orchestrator.layout import Figure, Table
from orchestrator.privacy import absolute_paths
from orchestrator.spec.document import Document, Key, python_document, read_document
from orchestrator.spec.entries import Entry, entries_of
from orchestrator.spec.layers import Layer, Overrides, last_to_set, read_layers, read_overrides
from orchestrator.spec.plugins import Plugins, read_plugins
from orchestrator.spec.rows import Family, Row, grid_points
from orchestrator.spec.schema import Variant, Varied
from orchestrator.spec.search import Search
from orchestrator.spec.settings import SELECTORS, check_known

MAX_RUNS = 50_000


@dataclass(frozen=True)
class Study:
    name: str
    description: str
    file: str
    """The name of its file."""
    options: list[str]
    """The overrides and the recipe, as they would be typed."""
    plugins: Plugins
    seeds: tuple[int, ...]
    lines: list[Row | Family]
    """The table's lines in order: rows, and the searches that stand for rows not yet chosen."""
    table: Table
    figures: tuple[Figure, ...]

    @property
    def searches(self) -> list[Family]:
        return [line for line in self.lines if isinstance(line, Family)]

    @property
    def selects(self) -> bool:
        """Whether anything is chosen or fitted on validation people, who must then be held out."""
        return any(
            isinstance(line, Family)
            or line.settings.eval.fitted
            or line.settings.train.report_epoch == "best"
            for line in self.lines
        )


def load_study(spec: Path | Mapping[str, Any], options: Overrides = (), recipe: Path | None = None) -> Study:
    """Read and check a study. `recipe` replaces the study's own."""
    is_file = isinstance(spec, Path)
    path = spec if isinstance(spec, Path) else Path("study")
    layers = read_layers(
        read_document(path, str(path)) if is_file else python_document(spec, "study"), recipe
    )
    overrides, seed_layers = read_overrides(options)
    own = layers[-1]
    name = own.file.name or Layer.of(Document(str(path), path.parent, {"name": path.stem})).file.name
    plugins = _load_plugins(layers)
    seeds = last_to_set(layers + seed_layers, "seeds").file.seeds
    typed = [f"{key}={value}" for key, value in options.items()] if isinstance(options, Mapping) else options
    return Study(
        name=str(name),
        description=own.file.description,
        file=path.name,
        options=[f"--set {each}" for each in typed] + ([f"--recipe {recipe}"] if recipe else []),
        plugins=plugins,
        seeds=seeds,
        lines=_Expansion(layers, overrides, path.resolve().parent.name == "recipes").lines(len(seeds)),
        table=last_to_set(layers, "table").file.table,
        figures=last_to_set(layers, "figures").file.figures,
    )


def _load_plugins(layers: list[Layer]) -> Plugins:
    paths = list(dict.fromkeys(path for layer in layers for path in layer.file.plugins))
    if len({path.stem for path in paths}) < len(paths):
        raise last_to_set(layers, "plugins").document.mistake(
            ("plugins",), "two plugins have the same file name."
        )
    return read_plugins(paths)


@dataclass(frozen=True)
class _Variant:
    name: str
    where: str
    entries: list[Entry]
    grid: list[Entry]
    search: Search | None
    space: list[Entry]


def _axes(varied: Varied, document: Document, key: Key) -> tuple[list[Entry], list[Entry]]:
    """The entries of a grid and of a search's space."""
    space = varied.search.space if varied.search else {}
    return (
        [
            Entry(tuple(name.split(".")), values, document, (*key, "grid", name))
            for name, values in varied.grid.items()
        ],
        [
            Entry(tuple(name.split(".")), values, document, (*key, "search", "space", name))
            for name, values in space.items()
        ],
    )


class _Expansion:
    def __init__(self, layers: list[Layer], overrides: list[Entry], is_recipe: bool) -> None:
        self.own, self.is_recipe = layers[-1], is_recipe
        self.own_base = self.own.base
        self.base = [entry for layer in layers[:-1] for entry in layer.base] + self.own_base
        self.overrides = overrides
        grid, search = last_to_set(layers, "grid"), last_to_set(layers, "search")
        self.grid = _axes(grid.file, grid.document, ())[0]
        self.space = _axes(search.file, search.document, ())[1]
        self.search = search.file.search
        self.variants = list(self._variants(last_to_set(layers, "variants")))

    @staticmethod
    def _variants(layer: Layer) -> Iterator[_Variant]:
        for name, variant in (layer.file.variants or {"": Variant()}).items():
            key = ("variants", name)
            grid, space = _axes(variant, layer.document, key)
            entries = entries_of(variant.model_extra or {}, layer.document, key)
            yield _Variant(name, layer.document.where(key), entries, grid, variant.search, space)

    def lines(self, seeds: int) -> list[Row | Family]:
        self._check_size(seeds)
        self._check_keys()
        lines: list[Row | Family] = []
        expanded = []
        for variant in self.variants:
            own_lines, rows = self._expand(variant)
            lines += own_lines
            expanded.append((variant, rows))
        self._check_overrides(expanded)
        for variant, rows in expanded:
            self._check_effect(variant.entries + variant.grid + variant.space, rows)
        shared = ([] if self.is_recipe else self.own_base) + self.grid + self.space + self.overrides
        self._check_effect(shared, [row for _, rows in expanded for row in rows])
        _check_distinct(lines)
        return lines

    def _expand(self, variant: _Variant) -> tuple[list[Row | Family], list[Row]]:
        """A variant's lines, and rows that show which settings act in them."""
        lines: dict[str, Row | Family] = {}
        rows: list[Row] = []
        entries = self.base + variant.entries + self.overrides
        search, space = (variant.search, variant.space) if variant.search else (self.search, self.space)
        paths = tuple(absolute_paths([axis.value for axis in self.grid + variant.grid + space]))
        for point in grid_points(self.grid + variant.grid):
            family = Family(
                variant.name or ("" if point or search else "base"),
                variant.where,
                entries,
                point,
                search,
                space,
                paths,
            )
            extremes = list(family.extremes())
            rows += extremes
            # A grid or space that does not apply to this variant leaves one row, not several copies.
            acting = {name for row in extremes for name in row.point}
            fixed, axes = ([entry for entry in part if entry.name in acting] for part in (point, space))
            line = replace(family, fixed=fixed, axes=axes) if axes else extremes[0]
            lines.setdefault(line.name, line)
        return list(lines.values()), rows

    def _check_size(self, seeds: int) -> None:
        rows = sum(
            math.prod(len(axis.value) for axis in self.grid + variant.grid) for variant in self.variants
        )
        if rows * seeds > MAX_RUNS:
            raise self.own.document.mistake(
                (), f"{rows:,} rows with {seeds} seeds are past the limit of {MAX_RUNS:,} runs."
            )

    def _check_keys(self) -> None:
        for entry in (
            self.base + self.overrides + [entry for variant in self.variants for entry in variant.entries]
        ):
            check_known(entry)
        for variant in self.variants:
            axes = self.grid + variant.grid + (variant.space or self.space)
            for index, axis in enumerate(axes):
                if earlier := next((other for other in axes[:index] if other.overlaps(axis)), None):
                    raise axis.mistake(
                        f"{axis.name} is already varied at {earlier.document.where(earlier.key)}."
                    )
            self._refuse_overrides(axes)

    def _check_overrides(self, expanded: list[tuple[_Variant, list[Row]]]) -> None:
        """Refuse to flatten a setting in which the variants differ, written down or not."""
        for override in self.overrides:
            section, key = override.setting[:2]
            values = []
            for variant, rows in expanded:
                if any((section, key) not in row.unused for row in rows):
                    written = [
                        entry.value
                        for entry in self.base + variant.entries
                        if entry.setting == override.setting
                    ]
                    field = type(getattr(rows[0].settings, section)).model_fields.get(key)
                    default = (
                        SELECTORS[section][1]
                        if SELECTORS.get(section, ("",))[0] == key
                        else field and field.default
                    )
                    values.append(written[-1] if written else default)
            if any(value != values[0] for value in values):
                self._refuse_overrides(
                    [
                        entry
                        for variant in self.variants
                        for entry in variant.entries
                        if entry.setting == override.setting
                    ]
                )

    def _refuse_overrides(self, varied: list[Entry]) -> None:
        for override in self.overrides:
            for entry in filter(override.overlaps, varied):
                where = entry.document.where(entry.key)
                raise override.mistake(
                    f"{override.name} cannot be set, because the study varies it at {where}."
                )

    def _check_effect(self, entries: list[Entry], rows: list[Row]) -> None:
        # A --set may leave keys of the file behind, and that is no mistake.
        switched = {
            name
            for name, (key, _) in SELECTORS.items()
            if any(o.setting == (name, key) for o in self.overrides)
        }
        touched = {each.setting[0] for each in self.overrides}
        for entry in entries:
            excused = entry.setting[0] in switched and entry not in self.overrides
            excused |= entry in self.own_base and bool(touched & {entry.setting[0], "train"})
            if not excused and all(entry.setting[:2] in row.unused for row in rows):
                raise entry.mistake(
                    f"{entry.name} would have no effect: {rows[0].unused[entry.setting[:2]]}."
                )


def _check_distinct(lines: list[Row | Family]) -> None:
    names: set[str] = set()
    by_settings: dict[str, Row | Family] = {}
    for line in lines:
        if line.name in names:
            raise InputError(f'{line.where}: two rows are named "{line.name}".')
        names.add(line.name)
        rows, search = ([line], None) if isinstance(line, Row) else (list(line.extremes()), repr(line.search))
        identity = json.dumps(
            [search, [row.settings.dump() | {"resources": row.settings.resources.workers} for row in rows]]
        )
        if (first := by_settings.setdefault(identity, line)) is not line:
            raise InputError(
                f'{line.where}: the rows "{first.name}" and "{line.name}" have identical settings.'
            )
