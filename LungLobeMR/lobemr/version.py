"""The version that packages, records and model folders state."""

VERSION = "0.3.0"
PRODUCT = "LungLobeMR"
