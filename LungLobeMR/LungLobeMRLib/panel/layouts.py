"""The module's layouts. They are added at every start, as a saved scene may ask for one."""

import slicer

# Slicer's own layouts have numbers below 100.
FOUR_MAPS, ONE_MAP, TWO_VISITS, TWO_STILLS, CORONAL, CORONAL_AND_SAGITTAL = range(7531, 7537)
# The views that show maps, defects, the lobes, and the last visit's maps.
FIRST, SECOND, DEFECTS, ANATOMY = "LobeMap1", "LobeMap2", "LobeDefects", "LobeAnatomy"
EARLIER_FIRST, EARLIER_SECOND = "LobeEarlier1", "LobeEarlier2"
OWN_VIEWS = (FIRST, SECOND, ANATOMY, DEFECTS, EARLIER_FIRST, EARLIER_SECOND)
LAYOUTS: dict[int, list[tuple[str, ...]]] = {
    FOUR_MAPS: [(FIRST, SECOND), (ANATOMY, DEFECTS)],
    ONE_MAP: [(FIRST, DEFECTS)],
    TWO_VISITS: [(EARLIER_FIRST, FIRST), (EARLIER_SECOND, SECOND)],
    TWO_STILLS: [(EARLIER_FIRST, FIRST)],
    CORONAL: [("Green",)],
    CORONAL_AND_SAGITTAL: [("Green", "Yellow")],
}


def add_layouts() -> None:
    if (layouts := slicer.app.layoutManager()) is None:
        return
    node = layouts.layoutLogic().GetLayoutNode()
    for number, rows in LAYOUTS.items():
        items = ["".join(map(_describe_view, row)) for row in rows]
        text = "".join(f'<item><layout type="horizontal">{each}</layout></item>' for each in items)
        if not node.IsLayoutDescription(number):
            node.AddLayoutDescription(number, f'<layout type="vertical">{text}</layout>')


def _describe_view(name: str) -> str:
    text = ""
    if name in OWN_VIEWS:
        # A group of their own keeps the linked views from moving Slicer's usual three.
        label = OWN_VIEWS.index(name) + 1
        given = {"orientation": "Coronal", "viewlabel": label, "viewcolor": "#9FB4C7"}
        for key, value in (given | {"viewgroup": 75}).items():
            text += f'<property name="{key}" action="default">{value}</property>'
    return f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">{text}</view></item>'
