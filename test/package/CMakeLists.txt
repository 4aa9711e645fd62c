# A user's project. run.sh copies it out of the checkout, with the programs from test/compat.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

if(PODREG_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(podreg GIT_REPOSITORY ${PODREG_GIT_URL} GIT_TAG ${PODREG_GIT_TAG})
  FetchContent_MakeAvailable(podreg)
else()
  find_package(podreg 0.1 REQUIRED COMPONENTS grpc)
endif()

add_executable(echo echo_0_1.cc)
target_link_libraries(echo PRIVATE podreg::registry)

add_executable(consumer release_0_1.cc)
target_link_libraries(consumer PRIVATE podreg::client podreg::watcher podreg::registry)
if(TARGET podreg::grpc)
  target_link_libraries(consumer PRIVATE podreg::grpc)
  target_compile_definitions(consumer PRIVATE WITH_GRPC)
endif()
