"""The Slicer side of LungLobeMR. Only `panel` and the Fissure effect need Qt."""
