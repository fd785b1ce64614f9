set(MODULE_NAME LobeEvaluation)

# `python Testing/cmake_lists.py` rewrites both lists from the files that exist.
set(MODULE_PYTHON_SCRIPTS
  LobeEvaluation.py
  LobeEvaluationLib/__init__.py
  LobeEvaluationLib/disagreement_view.py
  LobeEvaluationLib/evaluation_panel.py
  LobeEvaluationLib/method_inputs.py
  LobeEvaluationLib/reference/__init__.py
  LobeEvaluationLib/reference/blank_reference.py
  LobeEvaluationLib/reference/reference_files.py
  LobeEvaluationLib/reference/reference_section.py
  LobeEvaluationLib/result_nodes.py
  LobeEvaluationLib/results_panel.py
  LobeEvaluationLib/scene_study.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/LobeEvaluation.png
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )
