"""Ventilation, perfusion and other maps, and their defects by lobe."""
