slicerMacroBuildScriptedModule(
  NAME ContourRegistration
  SCRIPTS ContourRegistration.py
  RESOURCES Resources/UI/ContourRegistration.ui Resources/Icons/ContourRegistration.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ContourRegistration.py)
endif()
