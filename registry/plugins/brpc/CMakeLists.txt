podreg_add_library(brpc naming_service.cc)
target_link_libraries(podreg_brpc PUBLIC podreg::registry brpc::brpc PRIVATE absl::strings)
