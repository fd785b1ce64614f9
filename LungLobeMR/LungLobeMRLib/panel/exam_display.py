"""Which of an exam's pictures are on show: its lobes, its maps, or a map made elsewhere."""

from collections.abc import Callable
from contextlib import suppress

import slicer
from slicer.i18n import tr as _

from lobemr.errors import InputError
from LungLobeMRLib.bridge.node_frames import browser_of
from LungLobeMRLib.logic import map_nodes
from LungLobeMRLib.logic.exam_nodes import results_in, stack_of
from LungLobeMRLib.logic.map_numbers import MAP_DEFECTS, MAP_VALUES, numbers_table, settings_of
from LungLobeMRLib.logic.parameters import LungLobeMRParameterNode
from LungLobeMRLib.panel import map_views, views
from LungLobeMRLib.panel.controls import button, delay
from LungLobeMRLib.panel.job_progress import JobProgress
from LungLobeMRLib.panel.map_layouts import FOUR_MAPS, ONE_MAP

LOBES, FUNCTION, OTHER_MAP = "showLobes", "showMaps", "showOtherMap"


class ExamDisplay:
    """`buttons` choose the pictures. `activity` gives the progress bar for preparing a film."""

    def __init__(
        self, settings: Callable[[], LungLobeMRParameterNode], activity: Callable[[], JobProgress]
    ) -> None:
        self._settings, self._activity, self.mode = settings, activity, LOBES
        self._modes = {
            mode: button(text, mode, tip, lambda mode=mode: self.show(mode))  # type: ignore[misc]
            for mode, text, tip in (
                (LOBES, _("Lobes"), _("Show the lobes in three planes and in 3D.")),
                (FUNCTION, _("Maps"), _("Show ventilation, perfusion and their defects.")),
                (
                    OTHER_MAP,
                    _("Other map"),
                    _("Show the map chosen under Numbers by lobe."),
                ),
            )
        }
        self._play = button(
            _("Play film"),
            "playFilm",
            _("Play the registered frames: the lung should stand still as its brightness swings."),
            self._toggle_film,
        )
        self.buttons = [*self._modes.values(), self._play]
        for each in self.buttons:
            each.checkable = True
        # Views take their size in a new layout only once the event loop has run.
        self._aim_soon = delay(50, self._aim)

    def show_exam(self) -> None:
        """Show the chosen exam afresh: its maps if it has any, and else its lobes."""
        settings = self._settings()
        self._stop_film()
        for node in results_in(slicer.mrmlScene):
            map_nodes.remove_film(node)
        mode = FUNCTION if map_nodes.has_maps(settings.result) else LOBES
        views.show_exam(settings.inputVolume, settings.result, keep_layout=mode != LOBES)
        self.show(mode)

    def show(self, mode: str, *, aim: bool = True) -> None:
        settings, node = self._settings(), self._settings().result
        self.mode = mode if self._can_show(mode) else LOBES
        self._stop_film()
        if self.mode == LOBES:
            map_views.hide_maps()
        elif self.mode == FUNCTION:
            ventilation, perfusion, defects = map(
                node.GetNodeReference,
                (map_nodes.VENTILATION, map_nodes.PERFUSION, map_nodes.DEFECTS),
            )
            maps = [
                map_views.Coloured(ventilation, _("Ventilation\nml/ml"), "Viridis"),
                map_views.Coloured(perfusion, _("Perfusion\n%"), "Inferno"),
            ]
            map_views.show_maps(node, stack_of(node), maps, defects)
        elif table := numbers_table(node, settings.mapVolume):
            maps = [
                map_views.Coloured(
                    table.GetNodeReference(MAP_VALUES), settings_of(table)[0], "Viridis"
                )
            ]
            map_views.show_maps(node, stack_of(node), maps, table.GetNodeReference(MAP_DEFECTS))
        if aim:
            self._aim_soon.start()
        self.update()

    def follow_layout(self) -> None:
        """Take the pictures that a loaded scene shows for the chosen ones."""
        self.mode = {FOUR_MAPS: FUNCTION, ONE_MAP: OTHER_MAP}.get(
            map_views.shown_layout() or 0, LOBES
        )

    def prepare_for_drawing(self) -> None:
        """Go to the usual views, at the maps' slice. The maps return with the panel."""
        self._stop_film()
        map_views.hand_slice_over()
        map_views.hide_maps()

    def update(self) -> None:
        settings = self._settings()
        for mode, each in self._modes.items():
            each.visible, each.checked = self._can_show(mode), mode == self.mode
        has_function = self._can_show(FUNCTION)
        self._modes[LOBES].visible = has_function or self._can_show(OTHER_MAP)
        self._play.visible = has_function and map_nodes.can_be_mapped(settings.result)
        self._play.enabled = self._activity().job is None
        views.show_doubt(settings.result if settings.showDoubt else None)

    def _can_show(self, mode: str) -> bool:
        settings = self._settings()
        if mode == OTHER_MAP:
            table = numbers_table(settings.result, settings.mapVolume)
            return bool(table and table.GetNodeReference(MAP_VALUES))
        return mode == LOBES or map_nodes.has_maps(settings.result)

    def _aim(self) -> None:
        if (node := self._settings().result) is None:
            return
        # Segments that cannot be measured are reported under the table.
        with suppress(InputError):
            if self.mode == LOBES:
                views.show_in_3d(node)
            else:
                map_views.aim_map_views(node, stack_of(node) or self._settings().mapVolume)

    def _toggle_film(self) -> None:
        node, wanted = self._settings().result, self._play.checked
        self._stop_film()
        if wanted and (film := node.GetNodeReference(map_nodes.FILM)):
            self._play_film(film)
        elif wanted:
            self._activity().start(lambda: map_nodes.start_registering_film(node), self._play_film)

    def _play_film(self, film: slicer.vtkMRMLScalarVolumeNode) -> None:
        node = self._settings().result
        if node is None or node.GetNodeReference(map_nodes.FILM) is not film:
            return
        self.show(FUNCTION, aim=self.mode != FUNCTION)
        film.GetDisplayNode().SetAutoWindowLevel(False)
        film.GetDisplayNode().SetWindowLevelMinMax(0, 200)
        map_views.show_in_anatomy_view(film)
        if browser := browser_of(film):
            browser.SetPlaybackActive(True)
        self._play.checked = True

    def _stop_film(self) -> None:
        self._play.checked = False
        for node in results_in(slicer.mrmlScene):
            film = node.GetNodeReference(map_nodes.FILM)
            if (browser := film and browser_of(film)) and browser.GetPlaybackActive():
                browser.SetPlaybackActive(False)
                map_views.show_in_anatomy_view(stack_of(node))
