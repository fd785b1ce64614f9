"""A generated chest with known lobes, for the demo and the tests. No person's data is in it."""

from lobemr.phantom.breathing import breathing_exam
from lobemr.phantom.scanner_export import write_exam
from lobemr.phantom.simulated_scan import BreathingExam
from lobemr.phantom.stack import Chest, chest

__all__ = ["BreathingExam", "Chest", "breathing_exam", "chest", "write_exam"]
