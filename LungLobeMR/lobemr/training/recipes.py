"""The TOML files that describe a run: one network, or several stages in a row."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from pathlib import Path
from typing import Any

from lobemr.errors import InputError
from lobemr.segmentation.model_folder import TASK_OF
from lobemr.segmentation.models import SHIPPED_MODELS
from lobemr.training.config import CT, MR, PATHS, TrainingConfig, kind_of

RECIPES = Path(__file__).parents[1] / "recipes"
MODEL = "model"
_MOST_BYTES = 1_000_000
_KNOWN = (*(setting.name for setting in fields(TrainingConfig)), "mr")
_REQUIRED = [s.name for s in fields(TrainingConfig) if s.default is s.default_factory is MISSING]
_Table = dict[str, Any]


@dataclass(frozen=True)
class Recipe:
    output: Path
    stages: dict[str, TrainingConfig]

    @property
    def model(self) -> Path:
        """What to segment with: models of different tasks together, or else the last stage's."""
        tasks = [TASK_OF[config.kind.preprocessing] for config in self.stages.values()]
        if len(set(tasks)) == len(tasks) > 1:
            return self.output
        return list(self.stages.values())[-1].output / MODEL


@dataclass(frozen=True)
class RecipeInfo:
    """A shipped recipe. `data` is "ct" or "mr"; `needs_mr` asks for MR beside the CT."""

    name: str
    summary: str
    path: Path
    data: str
    needs_mr: bool
    has_small: bool


def shipped_recipes() -> list[RecipeInfo]:
    found = []
    for path in sorted(RECIPES.glob("*.toml"), key=lambda path: path.stem):
        table = _read(path)
        stages = table.get("stages", {"": {}}).values()
        sources = [kind_of((table | stage)["task"]).data for stage in stages]
        summary = path.read_text("utf-8").partition("\n")[0].lstrip("# ")
        mixed = set(sources) == {CT, MR}
        found.append(RecipeInfo(path.stem, summary, path, sources[0], mixed, "small" in table))
    return found


def recipe_file(name: Path | str) -> Path:
    """The file of that name, or else the shipped recipe."""
    path = Path(name)
    shipped = RECIPES / f"{path.name.lower().removesuffix('.toml')}.toml"
    if path.is_file():
        return path
    if len(path.parts) == 1 and shipped.is_file():
        return shipped
    names = ", ".join(recipe.name for recipe in shipped_recipes())
    raise InputError(f"There is no config file {path}. Give a TOML file, or one of: {names}.")


def read_recipe(
    name: Path | str, changes: Mapping[str, Any] | None = None, *, small: bool = False
) -> Recipe:
    """Read a recipe. Its [small] table, a file that extends it and `changes` overrule in turn.

    A layer's settings go to each stage that takes them; those under `stages` go to one.
    """
    path = recipe_file(name)
    own = _read(path)
    base, base_path = own, path
    if "recipe" in own:
        extended = str(own.pop("recipe"))
        beside = path.parent / extended
        base_path = beside if beside.is_file() and beside != path else recipe_file(extended)
        base = _read(base_path)
    if isinstance(own.get("small"), bool):
        small = own.pop("small") or small
    reduced = base.pop("small", None)
    if small and not isinstance(reduced, dict):
        raise InputError(f"{path.name} has no [small] table. Lower its steps and widths instead.")
    layers = [_check_layer(base, base_path.parent, base_path.name)]
    layers += [_check_layer(reduced, base_path.parent, base_path.name)] if small else []
    layers += [_check_layer(own, path.parent, path.name)] if own is not base else []
    layers += [_check_layer(dict(changes or {}), Path(), "The command")]
    return _merge_layers(layers, path)


@dataclass(frozen=True)
class _Layer:
    shared: _Table
    stages: dict[str, _Table]
    # Its paths are relative to this.
    folder: Path


def _read(path: Path) -> _Table:
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path.name} is over 1 MB, so it is no config. Give the TOML file.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Save it as UTF-8, with text in quotes and "
            "Windows paths in 'single quotes'."
        ) from error


def _check_layer(table: _Table, folder: Path, where: str) -> _Layer:
    shared = dict(table)
    stages = shared.pop("stages", {})
    if not isinstance(stages, dict) or not all(
        isinstance(stage, dict) and re.fullmatch(r"[\w-]+", name) for name, stage in stages.items()
    ):
        raise InputError(f"{where}: head each stage with [stages.NAME], in letters and digits.")
    for settings in (shared, *stages.values()):
        if unknown := sorted(settings.keys() - _KNOWN):
            raise InputError(
                f"{where} has unknown settings: {', '.join(unknown)}. Known: {', '.join(_KNOWN)}."
            )
        for name in (*PATHS, "mr"):
            value = settings.get(name, "")
            if not isinstance(value, str | Path) or re.search(r"[\x00-\x1f]", str(value)):
                raise InputError(f"{where}: {name} must be a path, in 'single quotes'.")
    if any("output" in stage for stage in stages.values()):
        raise InputError(f"{where}: all stages share one output. Set it above the first stage.")
    return _Layer(shared, stages, folder)


def _merge_layers(layers: Sequence[_Layer], path: Path) -> Recipe:
    names = list(layers[0].stages) or [""]
    if strays := sorted({name for layer in layers for name in layer.stages} - set(names)):
        known = ", ".join(names) or "it has none"
        raise InputError(f"{path.name} has no stage {strays[0]!r}. Its stages: {known}.")
    stages: dict[str, TrainingConfig] = {}
    taken, output = set(), Path()
    for name in names:
        settings: _Table = {}
        for layer in layers:
            for key, value in (layer.shared | layer.stages.get(name, {})).items():
                is_path = key in (*PATHS, "mr")
                settings[key] = (
                    _resolve_path(key, value, layer.folder, stages) if is_path else value
                )
        settings = {key: value for key, value in settings.items() if value is not None}
        kind = kind_of(settings["task"]) if "task" in settings else None
        if kind and kind.data == MR:
            taken.add("mr")
            if "mr" in settings:
                settings["data"] = settings["mr"]
            elif any(c.kind.data == CT and c.data == settings.get("data") for c in stages.values()):
                raise InputError(f"{path.name} also needs your MR exams. Set mr, or give --mr.")
        if missing := [key for key in _REQUIRED if key not in settings]:
            raise InputError(
                f"{path.name} must also set: {', '.join(missing)}. "
                "The folders may be given as --data and --output instead."
            )
        accepted = kind_of(settings["task"]).settings
        taken |= set(accepted)
        for layer in layers:
            _check_taken(layer.stages.get(name, {}), {*accepted, "mr"}, f"The stage {name}")
        output = settings["output"]
        settings["output"] = output / name
        config = TrainingConfig(**{key: settings[key] for key in accepted if key in settings})
        stages[name or config.task] = config
    for layer in layers:
        _check_taken(layer.shared, taken, path.name)
    return Recipe(output, stages)


def _check_taken(settings: _Table, taken: set[str], who: str) -> None:
    if idle := sorted(settings.keys() - taken):
        raise InputError(f"{who} has no use for: {', '.join(idle)}. Leave that out.")


def _resolve_path(
    key: str, value: str | Path, folder: Path, earlier: Mapping[str, TrainingConfig]
) -> Path | None:
    """Resolve a path. Empty text unsets it, and a model may be "shipped" or an earlier stage."""
    if value == "":
        return None
    if key in ("start_from", "labels_from"):
        if value == "shipped":
            return SHIPPED_MODELS
        if isinstance(value, str) and value in earlier:
            return earlier[value].output / MODEL
    return folder / Path(value).expanduser()
