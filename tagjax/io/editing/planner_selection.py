"""Choosing how tags are written into a table. The table alone decides, never a model."""

from tagjax.data.read_options import InputSchema
from tagjax.errors import TagjaxError
from tagjax.io.detect import cells, exports
from tagjax.io.detect.headers import is_singular_header
from tagjax.io.detect.items import Detection
from tagjax.io.edit_plan import EditPlan
from tagjax.io.editing.cell_planner import CellPlanner
from tagjax.io.editing.indicator_planner import IndicatorPlanner
from tagjax.io.editing.item_tags import ItemTags
from tagjax.io.editing.planner import Planner
from tagjax.io.editing.slot_planner import SlotPlanner
from tagjax.io.editing.style import choose_unused_separator, detect_style
from tagjax.io.table import Column, Table, make_blank_cells, match_cells


def index_columns(table: Table, detection: Detection, *roles: str) -> list[int]:
    """Return the indices in `table` of the columns to which `detection` gave one of `roles`."""
    indices = {id(column): index for index, column in enumerate(table.columns)}
    return [indices[id(column)] for role in roles for column in detection.roles.get(role, [])]


def create_plan(table: Table, detection: Detection, input_schema: InputSchema | None) -> EditPlan:
    """Start a plan that has no edits yet.

    Args:
        table: the cells.
        detection: their roles.
        input_schema: a model's, which only supplies the header of a missing tag column.

    Returns:
        A plan that knows the tag column, and the columns that a new row repeats.
    """
    tag_columns = index_columns(table, detection, "tags")
    copied_columns = index_columns(table, detection, "id", "title", "label")
    if tag_columns:
        return EditPlan(tag_columns[0], copied_columns=copied_columns)
    taken = {column.header.strip().lower() for column in table.columns}
    trained = input_schema.columns.get("tags", []) if input_schema else []
    usable = [name for name in trained if len(trained) == 1 and not is_singular_header(name)]
    header = next((name for name in [*usable, "tags"] if name.lower() not in taken), "new tags")
    return EditPlan(len(table.columns), new_header=header)


def choose_planner(
    table: Table, detection: Detection, plan: EditPlan, item_tags: ItemTags, is_given: bool
) -> tuple[Planner, dict[str, str]]:
    """Choose the planner that suits the way in which a table holds its tags.

    Args:
        table: the cells.
        detection: their roles, items and separators.
        plan: from `create_plan`.
        item_tags: the changes.
        is_given: whether the user gave the separator.

    Returns:
        The planner, and the separator that each tag column will have, by its header.
    """
    columns = {index: table.columns[index] for index in index_columns(table, detection, "tags")}
    separators = dict(detection.dataset.readings[0].separators)
    if plan.new_header:
        columns = {plan.tag_column: Column(plan.new_header, make_blank_cells(len(table)))}
        separators = {plan.new_header: cells.NONE}
    first, arguments = columns[plan.tag_column], (columns, detection.items.of_row, item_tags)
    if cells.WEIGHTS in separators.values():
        raise TagjaxError(
            f"{table.source}: the column {first.header!r} gives each tag a weight, so it cannot be "
            "edited. Make a plain copy with `tagjax convert`, and edit that."
        )
    if cells.ONE_HOT in separators.values():
        return IndicatorPlanner(*arguments), separators
    has_lists = any(column.lists is not None for column in columns.values())
    if set(separators.values()) == {cells.NONE} and not has_lists and not plan.new_header:
        is_singular = is_singular_header(first.header)
        # A table of ids and one tag each is a table of pairs whose items have one row so far.
        is_bare = is_singular and len({*plan.copied_columns, plan.tag_column}) == len(table.columns)
        has_pairs = detection.items.is_pair_table or (is_bare and bool(detection.roles.get("id")))
        if has_pairs or is_singular or is_given or len(columns) > 1:
            indices = index_columns(table, detection, "title", "text", "label", "features")
            descriptions = [table.columns[index] for index in indices]
            return SlotPlanner(
                *arguments, has_pairs and len(columns) == 1, descriptions
            ), separators
    writes_lists = table.supports_lists and (has_lists or not first.filled().any())
    escapes_commas = exports.identify_export(table) is exports.WOOCOMMERCE
    styles = {}
    for index, column in columns.items():
        if separators[column.header] == cells.NONE:
            separators[column.header] = choose_unused_separator(column, table.default_separator)
        if not writes_lists or match_cells(column.text, ".").any():
            styles[index] = detect_style(column, separators[column.header], escapes_commas)
    return CellPlanner(*arguments, styles, writes_lists), separators
