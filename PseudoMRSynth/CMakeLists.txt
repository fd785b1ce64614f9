set(MODULE_NAME PseudoMRSynth)

# `python Testing/cmake_lists.py` rewrites both lists from the files that exist.
set(MODULE_PYTHON_SCRIPTS
  PseudoMRSynth.py
  PseudoMRSynthLib/__init__.py
  PseudoMRSynthLib/dependencies.py
  PseudoMRSynthLib/panel/__init__.py
  PseudoMRSynthLib/panel/collecting_section.py
  PseudoMRSynthLib/panel/ct_views.py
  PseudoMRSynthLib/panel/labelling_section.py
  PseudoMRSynthLib/panel/preview_section.py
  PseudoMRSynthLib/panel/synth_panel.py
  PseudoMRSynthLib/panel/training_section.py
  PseudoMRSynthLib/preview.py
  PseudoMRSynthLib/scene_chest.py
  PseudoMRSynthLib/slow_steps.py
  PseudoMRSynthLib/synth_logic.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/PseudoMRSynth.png
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )
