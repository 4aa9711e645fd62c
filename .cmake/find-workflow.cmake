# Also installed, for podregConfig.cmake. Workflow's package file has no target, so this makes one.
find_path(PODREG_WORKFLOW_INCLUDE_DIR workflow/WFNameService.h)
find_library(PODREG_WORKFLOW_LIBRARY workflow)
find_package(OpenSSL QUIET)
if(PODREG_WORKFLOW_INCLUDE_DIR AND PODREG_WORKFLOW_LIBRARY AND OpenSSL_FOUND
    AND NOT TARGET workflow::workflow)
  add_library(workflow::workflow UNKNOWN IMPORTED)
  set_target_properties(workflow::workflow PROPERTIES
    IMPORTED_LOCATION ${PODREG_WORKFLOW_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${PODREG_WORKFLOW_INCLUDE_DIR})
  target_link_libraries(workflow::workflow INTERFACE OpenSSL::SSL OpenSSL::Crypto Threads::Threads)
endif()
