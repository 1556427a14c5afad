cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(PreRegExtension)

set(EXTENSION_CATEGORY "IGT")
set(EXTENSION_CONTRIBUTORS "The PreRegExtension authors")
set(EXTENSION_DESCRIPTION "Shows where a hidden tumour lies in laparoscopic video, from a segmented CT. For research only.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE.txt)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# The library lands beside the modules, with pyproject.toml, from which they learn what to install.
file(GLOB_RECURSE library_scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} prereglib/*.py)
file(GLOB_RECURSE library_resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} prereglib/*)
list(FILTER library_resources EXCLUDE REGEX "\\.py$|/__pycache__/")
slicerMacroBuildScriptedModule(
  NAME prereglib
  SCRIPTS ${library_scripts}
  RESOURCES ${library_resources} pyproject.toml
  )

add_subdirectory(ShapeCatalog)
add_subdirectory(ContourRegistration)
add_subdirectory(PreopIntraopSeg)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
