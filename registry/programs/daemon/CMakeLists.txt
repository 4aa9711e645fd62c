find_package(PkgConfig REQUIRED)
pkg_check_modules(PODREG_HTTP REQUIRED IMPORTED_TARGET libmicrohttpd prometheus-cpp-core)

file(READ dashboard.html dashboard)
file(CONFIGURE OUTPUT dashboard_html.h @ONLY
  CONTENT "inline constexpr const char* kDashboardHtml = R\"html(@dashboard@)html\";\n")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS dashboard.html)

podreg_add_program(podregd http_server.cc main.cc prometheus.cc routes.cc)
target_include_directories(podregd SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(podregd PRIVATE podreg::grpc podreg_program CLI11::CLI11 PkgConfig::PODREG_HTTP)
