"""Building blocks. Each control gets a tooltip and a name that tests and scripts can find."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import ctk
import qt
import slicer

from lobemr.errors import InputError

_NOT_GREY = ["LabelMap", "Vector", "Streaming", "DiffusionWeighted", "DiffusionTensor"]


def section(layout: qt.QLayout, title: str, tip: str, *, folded: bool = False) -> qt.QFormLayout:
    box = described(ctk.ctkCollapsibleButton(), title, tip)
    box.text, box.collapsed = title, folded
    layout.addWidget(box)
    return qt.QFormLayout(box)


def described(widget: qt.QWidget, name: str, tip: str) -> qt.QWidget:
    # Rich text makes Qt wrap a long tooltip.
    widget.objectName, widget.toolTip = name, f"<p>{tip}</p>"
    return widget


def button(text: str, name: str, tip: str, action: Callable[[], None]) -> qt.QPushButton:
    widget = described(qt.QPushButton(text), name, tip)
    widget.connect("clicked()", action)
    return widget


def row(*widgets: qt.QWidget) -> qt.QWidget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def selector(name: str, tip: str, kind: str, *, none: str) -> slicer.qMRMLNodeComboBox:
    """`none` is shown while nothing is chosen. No node is ever picked just for being there."""
    widget = described(slicer.qMRMLNodeComboBox(), name, tip)
    widget.nodeTypes = [kind]
    widget.hideChildNodeTypes = [f"vtkMRML{child}VolumeNode" for child in _NOT_GREY]
    widget.addEnabled = widget.removeEnabled = False
    widget.noneEnabled, widget.noneDisplay = True, none
    widget.setMRMLScene(slicer.mrmlScene)

    def let_go(node: slicer.vtkMRMLNode) -> None:
        # Left alone, it would take the node listed next to the deleted one.
        if node is widget.currentNode():
            widget.setCurrentNode(None)

    widget.connect("nodeAboutToBeRemoved(vtkMRMLNode*)", let_go)
    return widget


def table_view(name: str, tip: str) -> slicer.qMRMLTableView:
    view = described(slicer.qMRMLTableView(), name, tip)
    view.setMRMLScene(slicer.mrmlScene)
    view.verticalHeader().visible = False
    view.horizontalHeader().stretchLastSection = True
    return view


def show_table(
    view: slicer.qMRMLTableView, table: slicer.vtkMRMLTableNode | None, hidden: Sequence[str] = ()
) -> None:
    """`hidden` are columns that the panel shows in another way, or has no room for."""
    view.setMRMLTableNode(table)
    view.visible = table is not None
    if table is None:
        return
    for column in range(table.GetNumberOfColumns()):
        view.setColumnHidden(column, table.GetColumnName(column) in hidden)
    view.resizeColumnsToContents()
    view.resizeRowsToContents()
    bars = view.horizontalHeader().sizeHint.height() + view.horizontalScrollBar().sizeHint.height()
    view.setFixedHeight(view.verticalHeader().length() + bars + 4)


class Message:
    """A paragraph that takes no room while empty. Unlike Slicer's dialogs it logs nothing,
    which matters because a path in it may name a patient."""

    def __init__(self, name: str) -> None:
        self.label = qt.QLabel()
        self.label.objectName = name
        self.label.wordWrap = True
        self.label.textFormat = qt.Qt.PlainText
        self.label.textInteractionFlags = qt.Qt.TextSelectableByMouse
        self.say("")

    def say(self, text: str, *, warning: bool = False) -> None:
        self.label.text, self.label.visible = text, bool(text)
        self.label.styleSheet = "background: #ffe9b3; color: black; padding: 6px" if warning else ""

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show what the user can put right here, and any fault of ours in Slicer's dialog."""
        self.say("")
        with slicer.util.tryWithErrorDisplay():
            try:
                yield
            except (InputError, OSError) as error:
                self.say(str(error), warning=True)
