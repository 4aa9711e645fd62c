# Settings for podreg's own targets. All are private, so none reaches a user's build.
function(podreg_configure target)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF UNITY_BUILD ${PODREG_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${target} SYSTEM PRIVATE ${PODREG_RAPIDJSON_INCLUDE_DIRS})
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wconversion $<$<BOOL:${PODREG_WERROR}>:-Werror>)
  # In a unity build, GCC takes each source for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 reports overlaps in ordinary std::string operations (its bug 105329).
    target_compile_options(${target} PRIVATE -Wno-restrict)
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    # It reports what libstdc++ 12 uses inside std::stable_sort.
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
    target_compile_options(${target} PRIVATE -Wthread-safety)
  endif()
endfunction()

# Sets `variable` to the sources of these folders. A folder is built whole, or not at all. Most of
# the time goes into headers, so it is one translation unit, and its files' private names must differ.
function(podreg_sources variable)
  set(all "")
  foreach(folder IN LISTS ARGN)
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cc)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${found} PROPERTIES UNITY_GROUP ${group})
    list(APPEND all ${found})
  endforeach()
  set(${variable} ${all} PARENT_SCOPE)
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
  if(PODREG_BUILD_FUZZERS)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  if(PODREG_INSTALL)
    install(TARGETS ${target} EXPORT podreg-${name} COMPONENT library)
    install(EXPORT podreg-${name} NAMESPACE podreg:: COMPONENT library
      DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/podreg)
    install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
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
    install(TARGETS ${target} COMPONENT programs)
  endif()
endfunction()

# Compiles a .proto of the calling directory into `target`; with GRPC, its services too.
function(podreg_add_proto target proto)
  get_filename_component(stem ${proto} NAME_WE)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(sources ${out}/${stem}.pb.cc)
  set(flags --cpp_out=${out})
  if("GRPC" IN_LIST ARGN)
    list(APPEND sources ${out}/${stem}.grpc.pb.cc)
    list(APPEND flags
      --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(OUTPUT ${sources} DEPENDS ${proto}
    COMMAND protobuf::protoc ${flags} -I ${CMAKE_CURRENT_SOURCE_DIR} ${proto})
  target_sources(${target} PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -w)
  target_include_directories(${target} SYSTEM PRIVATE ${out})
endfunction()
