cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(LungLobeMR)

# The project has no public address yet. The Extensions Index will need these three URLs,
# and scm_url in LungLobeMR.json.
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")  # of LungLobeMR/Resources/Icons/LungLobeMR.png
set(EXTENSION_SCREENSHOTURLS "")  # of docs/images/segment-lobes.png
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The LungLobeMR contributors")
set(EXTENSION_DESCRIPTION "Finds the lungs and their five lobes on chest MRI, without a GPU, and gives volumes and other numbers by lobe. Research software, not for diagnosis.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(LungLobeMR)
add_subdirectory(PseudoMRSynth)
add_subdirectory(LobeEvaluation)

# Not beside the modules, where Slicer would try to load it as one.
install(FILES train.py
  DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/Resources
  COMPONENT RuntimeLibraries
  )

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
