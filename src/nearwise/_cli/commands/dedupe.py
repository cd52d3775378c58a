"""``nearwise dedupe``: one clean record for each thing in a list, kept up to date."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import nearwise as nw
from nearwise._cli import console
from nearwise._cli import options as o
from nearwise._cli.app import command
from nearwise._cli.commands.search.rows import kept_as_text
from nearwise._cli.data import cluster, fits_the_screen, show, side_by_side, writing
from nearwise._cli.interrupts import unwind_first
from nearwise._cli.paths import check_paths
from nearwise._cli.records import linking

if TYPE_CHECKING:
    import polars as pl

_RULES, _RESULTS, _CHANGES = "Rules", "Results", "Changing saved entities"
_MERGE = "commonest, fullest, newest, oldest, largest or smallest. Repeatable."
_KINDS = "Read as text, number, boolean, date, dmy, mdy or duration. Repeatable."
_MERGES_SHOWN = 10


@dataclass
class DedupeSettings:
    """The parameters of a `Deduplicator`. Saved entities remember them."""

    id: o.Id = None
    ignore: Annotated[
        o.Texts, o.flag("--ignore", "COLUMNS", "Columns to keep but not to compare.", o.COLUMNS)
    ] = None
    kind: Annotated[o.Texts, o.flag("--kind", "COLUMNS=KIND", _KINDS, o.COLUMNS)] = None
    never: Annotated[
        o.Texts, o.flag("--never", "SQL", "Never one thing if: born <> query.born.", _RULES)
    ] = None
    always: Annotated[
        o.Texts, o.flag("--always", "SQL", "Always one thing if: tax = query.tax.", _RULES)
    ] = None
    threshold: Annotated[
        float | None, o.flag("--threshold", "P", "The least probability. By default 0.5.", _RULES)
    ] = None
    merge: Annotated[o.Texts, o.flag("--merge", "COLUMNS=RULE", _MERGE, _RULES)] = None
    dated_by: Annotated[
        o.Text, o.flag("--dated-by", "COLUMN", "What tells which record is the newest.", _RULES)
    ] = None

    def parameters(self, columns: list[str]) -> dict[str, Any]:
        """Those that a flag gave."""

        def names(text: str) -> list[str]:
            return [text] if text in columns else [name.strip() for name in text.split(",")]

        def by_column(pairs: Any) -> dict[str, str]:
            return {name: value.strip().lower() for text, value in pairs for name in names(text)}

        if bad := [text for text in self.merge or [] if "=" not in text]:
            raise ValueError(f"--merge takes COLUMNS=RULE, such as email=newest; got {bad[0]!r}.")
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        given["ignore"] = [name for text in self.ignore or [] for name in names(text)]
        given["kinds"] = by_column(o.kinds_of(given.pop("kind")).items())
        given["merge"] = by_column(text.rsplit("=", 1) for text in self.merge or [])
        return {key: value for key, value in given.items() if value not in (None, [], {})}


@dataclass
class DedupeResults:
    """The files that are written beside the merged records."""

    records: Annotated[
        o.Text, o.flag("--records", "FILE", "Every record, with its entity.", _RESULTS)
    ] = None
    sources: Annotated[
        o.Text, o.flag("--sources", "FILE", "The record that each merged cell is from.", _RESULTS)
    ] = None
    review: Annotated[
        o.Text, o.flag("--review", "FILE", "A sheet of doubtful pairs to fill in.", _RESULTS)
    ] = None
    report: Annotated[
        o.Text, o.flag("--report", "FILE", "A page about the entities.", _RESULTS)
    ] = None


@command(
    "dedupe customers.csv -o clean.xlsx --save customers.entities --report entities.html",
    'dedupe customers.csv --never "born <> query.born" --merge email=newest -o clean.csv',
    "dedupe customers.entities today.csv",
    "dedupe customers.entities --review doubts.xlsx",
    "dedupe customers.entities --answers doubts.xlsx -o clean.xlsx",
)
def dedupe(
    source: Annotated[str, o.argument("DATA|ENTITIES", "A list of records, or saved entities.")],
    new: Annotated[o.Text, o.argument("NEW", "Records to add to saved entities.")] = None,
    *,
    output: Annotated[
        o.Text,
        o.flag("--output -o", "FILE", "One merged record for each entity; - prints CSV.", _RESULTS),
    ] = None,
    save: Annotated[
        o.Text, o.flag("--save", "FOLDER", "Keep the entities, to add to them later.", _RESULTS)
    ] = None,
    results: DedupeResults,
    answers: Annotated[
        o.Text,
        o.flag("--answers --pairs", "FILE", "A filled-in sheet, or answers from teach.", _RULES),
    ] = None,
    settings: DedupeSettings,
    check: Annotated[
        bool, o.flag("--check", "", "Only say what NEW would join.", _CHANGES)
    ] = False,
    replacing: Annotated[
        bool, o.flag("--replace", "", "Let a record of NEW replace the one with its id.", _CHANGES)
    ] = False,
    remove: Annotated[
        o.Texts, o.flag("--remove", "ID", "Erase a record. Repeatable.", _CHANGES)
    ] = None,
    refit: Annotated[
        bool, o.flag("--refit", "", "Learn from all verdicts, and group anew.", _CHANGES)
    ] = False,
    scheduler: o.Scheduler = None,
    files: o.Files,
    as_json: o.Json = False,
) -> None:
    """Make one clean record for each thing in a list, and keep it up to date."""
    written = [output, *vars(results).values()]
    check_paths([source, new, answers], written)
    is_saved = nw.io.saved_kind(source) == "entities"
    if not is_saved and (new or check or replacing or remove or refit):
        raise ValueError(
            f"{source} is not saved entities, so there is nothing to add to or change. Make them "
            "first, with --save. To match two tables, use `nearwise link`."
        )
    if new is None and (check or replacing):
        raise ValueError("--check and --replace need a file of new records.")
    if check and (
        replacing
        or remove
        or refit
        or answers
        or save
        or any(written[1:])
        or any(vars(settings).values())
    ):
        raise ValueError("--check changes nothing, and writes only its result, to -o.")
    if written.count("-") > 1 or results.report == "-":
        raise ValueError("Only one table can be printed (-). Give the other results a file's name.")
    if save is not None:
        _check_folder(save)

    entities = nw.Deduplicator.load(source) if is_saved else nw.Deduplicator()
    entities.set_params(verbose=True, distributed=scheduler is not None)
    n_merges = len(entities.merges_) if is_saved else 0
    arrivals = None
    if not is_saved:
        rows = _read(source, files, settings.id)
        verdicts = () if answers is None else nw.io.read_verdicts(answers, rows)
        with cluster(scheduler), linking("Finding duplicates"):
            entities.set_params(**settings.parameters(rows.table.columns) | {"id": rows.id})
            entities.fit(rows.table, *verdicts, first_id=1)
    elif check:
        rows = _read(str(new), files, None, entities)
        with linking("Matching"):
            matches = entities.match(rows.table).to_dict()
        matches["probability"] = matches["probability"].round(4)
        columns = side_by_side({rows.id or "row": rows.ids}, matches)
        if fits_the_screen(output or "-", as_json, len(rows)):
            show([{k: ["" if cell is None else cell for cell in v] for k, v in columns.items()}])
        else:
            _write(output or "-", columns, as_json)
        return
    else:
        changes = settings.parameters(entities.records().columns)
        if changes.get("id", entities.id_column) != entities.id_column:
            raise ValueError("Saved entities keep the ids that they have. Leave out --id.")
        with cluster(scheduler), console.working("Updating the entities"):
            entities.set_params(**changes).remove(entities.ids_written_as(remove or []))
            if new is not None:
                arrivals = _add(
                    entities, _read(new, files, entities.id_column, entities), replacing
                )
            if answers is not None:
                entities.judge(*nw.io.read_verdicts(answers, entities))
            if refit or changes.keys() - {"id", "merge"}:
                _refit(entities)
        if new or answers or remove or refit or changes:
            save = save or source
    tables = {
        "merged": output,
        "records": results.records,
        "sources": results.sources,
        "review": results.review,
    }
    if not any(written) and not (save or is_saved):
        tables["merged"] = "-"
    # Every result is made before the entities are saved, so that a run that fails can be repeated.
    frames = {path: getattr(entities, method)() for method, path in tables.items() if path}
    if arrivals is not None and not any(written):
        frames["-"] = entities.records()[arrivals]
    for path, frame in frames.items():
        _write(path, frame, as_json)
    if results.report is not None:
        with writing("report", results.report):
            title = f"Duplicates in {Path(source).name}"
            nw.report.write_entities(results.report, entities, title=title)
    if save is not None:
        with unwind_first():
            entities.save(save)
    if remove:
        console.message(f"Erased from {save}: {', '.join(dict.fromkeys(remove))}.")
    _summarise(entities, n_merges, save, as_json and "-" not in frames)


def _read(
    path: str, files: o.Files, id_column: o.Text, entities: "nw.Deduplicator | None" = None
) -> "nw.io.Dataset":
    """A file's records. Columns that the saved ones hold as text are read as typed."""
    text = [] if entities is None else kept_as_text(entities)
    with console.working(f"Reading {path}"):
        return nw.io.read_records(
            path, id=id_column, text=[*text, *filter(None, [id_column])], **files.arguments()
        )


def _add(entities: "nw.Deduplicator", rows: "nw.io.Dataset", replacing: bool) -> list[int]:
    """Add a file's records, say what became of them, and give their positions."""
    count, known = len(entities), set(entities.entity_ids_.tolist())
    joined = sum(entity in known for entity in entities.add(rows.table, replace=replacing).tolist())
    console.message(
        f"Of {len(rows):,} records from {rows.name}, {joined:,} belong to known entities."
    )
    if entities.id_column is None:
        return list(range(count, len(entities)))
    positions = {id_: position for position, id_ in enumerate(entities.ids.tolist())}
    return [positions[id_] for id_ in entities.ids_written_as(rows.ids)]


def _refit(entities: "nw.Deduplicator") -> None:
    before = entities.entity_ids_
    moved = int((entities.refit().entity_ids_ != before).sum())
    console.message(f"Grouped anew. Records that are in another entity now: {moved:,}.")


def _check_folder(path: str) -> None:
    if nw.io.saved_kind(path) == "entities":
        raise ValueError(
            f"{path} holds entities already, whose ids and verdicts would be lost. Add to them "
            f"with `nearwise dedupe {path} NEW`, or choose another name."
        )
    if path == "-" or Path(path).is_file():
        raise ValueError(f"Cannot write {path}: entities are kept in a folder. Give a new name.")
    if not Path(path).exists():
        check_paths([], [path])


def _write(path: str, table: "pl.DataFrame | Mapping[str, Any]", as_json: bool) -> None:
    with unwind_first():
        nw.io.write_table(path, table, as_json=as_json and path == "-")
    if path != "-":
        console.message(f"Wrote {path}.")


def _summarise(
    entities: "nw.Deduplicator", n_earlier_merges: int, folder: o.Text, as_json: bool
) -> None:
    merges = entities.merges_[n_earlier_merges:]
    for retired, survivor in merges[:_MERGES_SHOWN].rows():
        console.message(f"Entity {retired} is now part of entity {survivor}.")
    if len(merges) > _MERGES_SHOWN:
        console.message(
            f"In all, {len(merges):,} entities joined older ones. --report and --json list them."
        )
    count, doubts = len(set(entities.entity_ids_.tolist())), len(entities.review(10**9))
    said = [f"The {len(entities):,} records are of {count:,} different things."]
    said += [f"Doubtful pairs: {doubts:,}; see them with --review."] * bool(doubts)
    console.message(" ".join(said + [f"Saved to {folder}."] * bool(folder)))
    if as_json:
        summary = {"records": len(entities), "entities": count, "doubtful": doubts}
        console.print_json(summary | {"merges": merges.to_dicts(), "saved": folder})
