file(READ completion.bash bash)
file(READ completion.zsh zsh)
file(CONFIGURE OUTPUT completion_scripts.h @ONLY CONTENT [[
inline constexpr const char* kBashCompletion = R"script(@bash@)script";
inline constexpr const char* kZshCompletion = R"script(@zsh@)script";
]])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS completion.bash completion.zsh)

podreg_sources(sources .)
podreg_add_program(podreg ${sources})
target_include_directories(podreg SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(podreg PRIVATE podreg_rollout CLI11::CLI11)

if(PODREG_INSTALL)
  install(FILES completion.bash RENAME podreg COMPONENT programs
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  # Debian's zsh looks in site-functions under /usr/local, but only in vendor-completions under /usr.
  foreach(folder IN ITEMS site-functions vendor-completions)
    install(FILES completion.zsh RENAME _podreg COMPONENT programs
      DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
  endforeach()
endif()
