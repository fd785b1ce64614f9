import os
from unittest import mock

from panel_driving import PanelTest

from LungLobeMRLib.panel import dialogs, lobes_panel


class Installing(PanelTest):
    def click_with_a_package_missing(self, *, agree):
        self.add_chest()
        confirm = self.enterContext(mock.patch.object(dialogs, "confirm", return_value=agree))
        self.enterContext(mock.patch.object(lobes_panel, "REQUIREMENTS", ["absent_package>=1"]))
        # The real pip runs, as on a PC with no network.
        self.enterContext(mock.patch.dict(os.environ, PIP_NO_INDEX="1"))
        self.click("segmentLobes")
        self.assertIn("absent_package", confirm.call_args.args[0])
        self.assertIsNone(self.panel.activity.job)
        self.assertTrue(self.control("segmentLobes").enabled)

    def test_declining_says_how_to_go_on(self):
        self.click_with_a_package_missing(agree=False)
        self.assertIn("was not installed", self.text("runMessage"))

    def test_a_failed_install_says_how_to_go_on(self):
        self.click_with_a_package_missing(agree=True)
        self.assertRegex(self.text("runMessage"), "failed.*no network")
