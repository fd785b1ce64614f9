"""CSV files for spreadsheets, and self-contained HTML pages."""
