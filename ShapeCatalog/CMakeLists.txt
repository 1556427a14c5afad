slicerMacroBuildScriptedModule(
  NAME ShapeCatalog
  SCRIPTS ShapeCatalog.py
  RESOURCES Resources/UI/ShapeCatalog.ui Resources/Icons/ShapeCatalog.svg Resources/Icons/KidneyPhantom.png
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ShapeCatalog.py)
endif()
