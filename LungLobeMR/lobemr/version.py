"""The version that packages, records and model folders state."""

VERSION = "0.2.0"
PRODUCT = "LungLobeMR"
