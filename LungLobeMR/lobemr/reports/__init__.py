"""What a report says, and a renderer for each format."""
