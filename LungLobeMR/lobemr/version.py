"""The version that packages, records and model folders state."""

VERSION = "0.1.0"
PRODUCT = "LungLobeMR"
