"""Segmenting, tables that keep up with edits, numbers by lobe, and exports. No Qt."""

# An attribute of each segmentation node that has a table to keep up to date.
RESULT_MARK = "LungLobeMR.Result"
