"""Comparing segmentations with references: metrics, cohort tables, statistics and the report."""
