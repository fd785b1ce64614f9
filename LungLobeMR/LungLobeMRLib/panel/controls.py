"""Building blocks. Each control gets a tooltip and a name that tests and scripts can find."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from lobemr.errors import InputError, user_message

_TALL_WINDOW = 1000
_NOT_GREY = ["LabelMap", "Vector", "Streaming", "DiffusionWeighted", "DiffusionTensor"]


def section(layout: qt.QLayout, title: str, tip: str, *, folded: bool = False) -> qt.QFormLayout:
    box = describe(ctk.ctkCollapsibleButton(), title, tip)
    box.text, box.collapsed = title, folded
    layout.addWidget(box)
    box.connect("contentsCollapsed(bool)", lambda is_folded: None if is_folded else reveal(box))
    return qt.QFormLayout(box)


def reveal(widget: qt.QWidget) -> None:
    """Scroll the module's panel to a widget, once the layout has given it its size."""
    area = widget
    while area is not None and not area.inherits("QScrollArea"):
        area = area.parentWidget()
    if area is not None:
        qt.QTimer.singleShot(50, lambda: area.ensureWidgetVisible(widget, 0, 0))


def describe(widget: qt.QWidget, name: str, tip: str) -> qt.QWidget:
    # Rich text makes Qt wrap a long tooltip.
    widget.objectName, widget.toolTip = name, f"<p>{tip}</p>"
    return widget


def button(text: str, name: str, tip: str, action: Callable[[], None]) -> qt.QPushButton:
    widget = describe(qt.QPushButton(text), name, tip)
    widget.connect("clicked()", action)
    return widget


def delay(milliseconds: int, action: Callable[[], None]) -> qt.QTimer:
    """Make a timer that calls `action` once, so long after its latest `start()`."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.interval = milliseconds
    timer.timeout.connect(action)
    return timer


def row(*widgets: qt.QWidget, stretch: Sequence[int] = ()) -> qt.QWidget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    for number, share in enumerate(stretch):
        layout.setStretch(number, share)
    return holder


def column(*widgets: qt.QWidget) -> qt.QWidget:
    holder = qt.QWidget()
    layout = qt.QVBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def choice(name: str, tip: str, texts: Mapping[str, str]) -> qt.QComboBox:
    """Make a list that shows `texts`, and has the chosen one's key as its `currentData`."""
    widget = describe(qt.QComboBox(), name, tip)
    for key, text in texts.items():
        widget.addItem(text, key)
    return widget


def hide_nodes(widget: slicer.qMRMLNodeComboBox, nodes: Sequence[slicer.vtkMRMLNode]) -> None:
    """Keep exactly these nodes out of a selector, but for the one that it has."""
    hidden = tuple(node.GetID() for node in nodes if node is not widget.currentNode())
    if hidden != tuple((model := widget.sortFilterProxyModel()).hiddenNodeIDs):
        model.hiddenNodeIDs = hidden


def selector(name: str, tip: str, kind: str, *, none: str) -> slicer.qMRMLNodeComboBox:
    """Make a node selector that picks nothing unasked, and shows `none` until then."""
    widget = describe(slicer.qMRMLNodeComboBox(), name, tip)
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
    view = describe(slicer.qMRMLTableView(), name, tip)
    view.setMRMLScene(slicer.mrmlScene)
    view.verticalHeader().visible = False
    view.horizontalHeader().stretchLastSection = True
    return view


class _Paragraph(qt.QLabel):
    """A label that insists on the height of its wrapped text, which a full panel would deny it."""

    def fit(self) -> None:
        self.minimumHeight = 0
        self.setFixedHeight(max(self.heightForWidth(self.width), 0))
        # Nested layouts that ask for the height themselves let rows overlap.
        self.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Fixed)

    def resizeEvent(self, event: qt.QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self.fit()


class Message:
    """A paragraph that takes no room while empty. Unlike Slicer's dialogs it logs nothing,
    which matters because a path in it may name a patient."""

    def __init__(self, name: str) -> None:
        self.label = _Paragraph()
        self.label.objectName = name
        self.label.wordWrap = True
        self.label.textFormat = qt.Qt.PlainText
        self.label.textInteractionFlags = qt.Qt.TextSelectableByMouse
        self.say("")

    def say(self, text: str, *, warning: bool = False) -> None:
        self.label.text, self.label.visible = text, bool(text)
        self.label.styleSheet = "background: #ffe9b3; color: black; padding: 3px" if warning else ""
        self.label.fit()

    @contextmanager
    def reporting(self, *, keep: bool = False) -> Iterator[None]:
        """Show what the user can put right here, and any fault of ours in Slicer's dialog."""
        if not keep:
            self.say("")
        with slicer.util.tryWithErrorDisplay():
            try:
                yield
            except Exception as error:
                if (text := user_message(error)) is None:
                    raise
                self.say(text, warning=True)


class PathField(qt.QWidget):
    """A field for a folder, or with `files` (a file dialog's filter) for a file."""

    def __init__(self, name: str, tip: str, hint: str = "", files: str = "") -> None:
        super().__init__()
        self._files = files
        self.edit = describe(qt.QLineEdit(), name, tip)
        self.edit.placeholderText = hint
        self._button = describe(qt.QToolButton(), f"{name}Browse", _("Browse for it."))
        self._button.text = "…"
        self._button.connect("clicked()", self._browse)
        layout = qt.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(row(self.edit, self._button))

    @property
    def path(self) -> Path | None:
        # Windows' "Copy as path" adds the quotes.
        text = self.edit.text.strip().strip('"')
        return Path(text).expanduser() if text else None

    def required(self, request: str) -> Path:
        if self.path is None:
            raise InputError(request)
        # Slicer's working folder is no place that a user would look in.
        if not self.path.is_absolute():
            raise InputError(_("{request} Give its whole path.").format(request=request))
        return self.path

    def _browse(self) -> None:
        if self._files:
            chosen = qt.QFileDialog.getOpenFileName(self.edit, "", self.edit.text, self._files)
        else:
            chosen = qt.QFileDialog.getExistingDirectory(self.edit, "", self.edit.text)
        if chosen:
            self.edit.text = chosen


def show_row(form: qt.QFormLayout, field: qt.QWidget, shown: bool) -> None:
    field.visible = shown
    if label := form.labelForField(field):
        label.visible = shown


@contextmanager
def making_room() -> Iterator[None]:
    """Put away Slicer's logo, help and Data Probe, which take a third of a laptop's panel."""
    window = slicer.util.mainWindow()
    names = ("LogoLabel", "HelpCollapsibleButton", "DataProbeCollapsibleWidget")
    *hidden, probe = (window and window.findChild("QWidget", name) for name in names)
    with ExitStack() as undo:
        if probe and window.height < _TALL_WINDOW:
            for widget in filter(None, hidden):
                undo.callback(widget.setVisible, not widget.isHidden())
                widget.visible = False
            undo.callback(setattr, probe, "collapsed", probe.collapsed)
            probe.collapsed = True
        yield
