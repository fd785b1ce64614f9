set(MODULE_NAME PseudoMRSynth)

# `python Testing/cmake_lists.py` rewrites both lists from the files that exist.
set(MODULE_PYTHON_SCRIPTS
  PseudoMRSynth.py
  PseudoMRSynthLib/__init__.py
  PseudoMRSynthLib/chest.py
  PseudoMRSynthLib/dependencies.py
  PseudoMRSynthLib/panel/__init__.py
  PseudoMRSynthLib/panel/activity.py
  PseudoMRSynthLib/panel/collecting.py
  PseudoMRSynthLib/panel/ct_views.py
  PseudoMRSynthLib/panel/input_fields.py
  PseudoMRSynthLib/panel/labelling.py
  PseudoMRSynthLib/panel/preview_section.py
  PseudoMRSynthLib/panel/synth_panel.py
  PseudoMRSynthLib/panel/training.py
  PseudoMRSynthLib/preview.py
  PseudoMRSynthLib/slow_steps.py
  PseudoMRSynthLib/synth_logic.py
  PseudoMRSynthLib/synth_parameters.py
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
