find_package(PkgConfig REQUIRED)
pkg_check_modules(PODREG_HTTP REQUIRED IMPORTED_TARGET libmicrohttpd prometheus-cpp-core)

# The dashboard's files become one page, with the scripts in this order.
set(script "")
foreach(name IN ITEMS dom search stream model widgets calls services page)
  file(READ dashboard/${name}.js text)
  string(APPEND script "${text}\n")
endforeach()
file(READ dashboard/style.css style)
file(READ dashboard/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT dashboard_html.h @ONLY
  CONTENT "inline constexpr const char* kDashboardHtml = R\"html(@page@)html\";\n")
file(GLOB parts dashboard/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${parts})

# It links no gRPC, so that ThreadSanitizer can run its tests.
podreg_sources(sources . ../callers ../counts)
list(FILTER sources EXCLUDE REGEX /main.cc$)
add_library(podreg_http STATIC ${sources})
podreg_configure(podreg_http)
target_include_directories(podreg_http PUBLIC ${PROJECT_SOURCE_DIR}/registry/plugins/grpc/include)
target_include_directories(podreg_http SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(podreg_http
  PUBLIC podreg_program absl::flat_hash_map absl::flat_hash_set PRIVATE PkgConfig::PODREG_HTTP)

podreg_add_program(podregd main.cc)
target_link_libraries(podregd PRIVATE podreg_http podreg::grpc CLI11::CLI11)
