"""Whole studies at once: finding exams, segmenting them in parallel, and one table and page."""
