# Settings for podreg's own targets. All are private, so none reaches a user's build.
function(podreg_configure target)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE ${PODREG_RAPIDJSON_INCLUDE_DIR})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wconversion $<$<BOOL:${PODREG_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports overlaps in ordinary std::string operations (its bug 105329).
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
endfunction()

# podreg::NAME, whose public headers are those under include/ in the calling directory.
function(podreg_add_library name)
  set(target podreg_${name})
  add_library(${target} ${ARGN})
  add_library(podreg::${name} ALIAS ${target})
  podreg_configure(${target})
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    POSITION_INDEPENDENT_CODE ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
    INSTALL_RPATH "$ORIGIN")
  # Position-independent code would otherwise keep the library's own calls from being inlined.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  if(PODREG_INSTALL)
    install(TARGETS ${target} EXPORT podreg-${name})
    install(EXPORT podreg-${name} NAMESPACE podreg:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/podreg)
    install(DIRECTORY include/ TYPE INCLUDE)
  endif()
endfunction()

# A program that users run, built into the top of the build directory.
function(podreg_add_program target)
  add_executable(${target} ${ARGN})
  podreg_configure(${target})
  target_compile_definitions(${target} PRIVATE PODREG_VERSION="${PROJECT_VERSION}")
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(BUILD_SHARED_LIBS)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries}")
  endif()
  if(PODREG_INSTALL)
    install(TARGETS ${target})
  endif()
endfunction()
