podreg_add_program(podreg
  child.cc cordon_commands.cc main.cc read_commands.cc resource_commands.cc route_command.cc
  run_command.cc write_commands.cc)
target_link_libraries(podreg PRIVATE podreg_cli_text podreg_program CLI11::CLI11)
