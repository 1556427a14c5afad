slicerMacroBuildScriptedModule(
  NAME PreopIntraopSeg
  SCRIPTS PreopIntraopSeg.py
  RESOURCES Resources/UI/PreopIntraopSeg.ui Resources/Icons/PreopIntraopSeg.svg
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT PreopIntraopSeg.py)
endif()
