# Warns of a libcurl that is built on GnuTLS. Its headers do not tell, so a program asks it.
function(podreg_check_curl)
  if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    return()
  endif()
  # try_run links only imported targets, and before CMake 3.29 not through an alias.
  get_target_property(curl CURL::libcurl ALIASED_TARGET)
  if(NOT curl)
    set(curl CURL::libcurl)
  endif()
  get_target_property(imported ${curl} IMPORTED)
  if(NOT imported)
    return()
  endif()
  set(probe ${PROJECT_BINARY_DIR}/curl-probe)
  file(CONFIGURE OUTPUT ${probe}/probe.cc CONTENT [[
    #include <curl/curl.h>
    int main() { return puts(curl_version()) < 0; }
  ]])
  try_run(PODREG_CURL_PROBE_EXIT PODREG_CURL_PROBE_BUILT ${probe} ${probe}/probe.cc
    LINK_LIBRARIES ${curl} RUN_OUTPUT_VARIABLE about)
  mark_as_advanced(PODREG_CURL_PROBE_EXIT)
  # A TLS library that is built in but not in use stands in parentheses.
  if(NOT about MATCHES "libcurl/([0-9.]+).* GnuTLS/")
    return()
  endif()
  set(version ${CMAKE_MATCH_1})
  set(faults "It ignores a client certificate, so only tokens can authenticate.")
  if(version VERSION_LESS 8.18)
    string(APPEND faults " Before 8.18 it also refuses a cluster's certificate authority, so every "
      "request fails from inside a pod, and with a kubeconfig that names an authority.")
  endif()
  message(WARNING "libcurl ${version} is built on GnuTLS, and podreg hands it certificates in "
    "memory. ${faults} Use a libcurl that is built on OpenSSL (in Debian, libcurl4-openssl-dev).")
endfunction()
podreg_check_curl()
