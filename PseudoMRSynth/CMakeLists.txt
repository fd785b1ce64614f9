set(MODULE_NAME PseudoMRSynth)

# `python Testing/cmake_lists.py` rewrites both lists from the files that exist.
set(MODULE_PYTHON_SCRIPTS
  PseudoMRSynth.py
  PseudoMRSynthLib/__init__.py
  PseudoMRSynthLib/chest.py
  PseudoMRSynthLib/dependencies.py
  PseudoMRSynthLib/logic.py
  PseudoMRSynthLib/panel/__init__.py
  PseudoMRSynthLib/panel/activity.py
  PseudoMRSynthLib/panel/collecting.py
  PseudoMRSynthLib/panel/fields.py
  PseudoMRSynthLib/panel/labelling.py
  PseudoMRSynthLib/panel/panel.py
  PseudoMRSynthLib/panel/pictures.py
  PseudoMRSynthLib/panel/training.py
  PseudoMRSynthLib/panel/views.py
  PseudoMRSynthLib/parameters.py
  PseudoMRSynthLib/preview.py
  PseudoMRSynthLib/runs.py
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
