"""The layouts for maps. They are added at every start, as a saved scene may ask for one."""

import slicer

# Slicer's own layouts have numbers below 100.
FOUR_MAPS, ONE_MAP = 7531, 7532
MAP_VIEWS, DEFECT_VIEW, ANATOMY = ("LobeMap1", "LobeMap2"), "LobeDefects", "LobeAnatomy"
VIEWS = (*MAP_VIEWS, DEFECT_VIEW, ANATOMY)


def add_layouts() -> None:
    if (layouts := slicer.app.layoutManager()) is None:
        return
    node = layouts.layoutLogic().GetLayoutNode()
    for number, rows in {
        FOUR_MAPS: [MAP_VIEWS, (ANATOMY, DEFECT_VIEW)],
        ONE_MAP: [(MAP_VIEWS[0], DEFECT_VIEW)],
    }.items():
        items = ["".join(map(_describe_view, row)) for row in rows]
        text = "".join(f'<item><layout type="horizontal">{each}</layout></item>' for each in items)
        if not node.IsLayoutDescription(number):
            node.AddLayoutDescription(number, f'<layout type="vertical">{text}</layout>')


def _describe_view(name: str) -> str:
    label = dict(zip(VIEWS, "12DL", strict=True))[name]
    # A group of their own keeps the linked views from moving Slicer's usual three.
    properties = {
        "orientation": "Coronal",
        "viewlabel": label,
        "viewcolor": "#9FB4C7",
        "viewgroup": 75,
    }
    text = "".join(
        f'<property name="{key}" action="default">{value}</property>'
        for key, value in properties.items()
    )
    return f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">{text}</view></item>'
