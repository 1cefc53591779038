include(GNUInstallDirs)

add_custom_command(
  OUTPUT hbmsim.1 hbmsim.bash
  COMMAND hbmsim --man > hbmsim.1
  COMMAND hbmsim --completion > hbmsim.bash
  DEPENDS hbmsim)
add_custom_target(hbmsim_manual ALL DEPENDS hbmsim.1 hbmsim.bash)

install(TARGETS hbmsim)
install(FILES ${PROJECT_BINARY_DIR}/hbmsim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(
  FILES ${PROJECT_BINARY_DIR}/hbmsim.bash
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME hbmsim)
install(FILES README.md LICENSE TYPE DOC)
install(DIRECTORY docs traces TYPE DOC PATTERN __pycache__ EXCLUDE)

# The tarball's binary: the same objects, linked with nothing shared. Only CPack builds it.
set(static_libraries ${PROJECT_BINARY_DIR}/static/libraries.a)
add_custom_command(
  OUTPUT ${static_libraries}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/static
  COMMAND ${CMAKE_COMMAND} -E env CXX=${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR}/scripts/static-libraries ${static_libraries})
add_executable(hbmsim_static EXCLUDE_FROM_ALL src/main.cpp ${static_libraries})
target_include_directories(hbmsim_static PRIVATE src)
get_property(layers GLOBAL PROPERTY HBMSIM_LAYERS)
list(REVERSE layers)
foreach(layer IN LISTS layers ITEMS hbmsim_resources)
  # The file and not the target, which would bring its shared libraries along.
  target_link_libraries(hbmsim_static PRIVATE $<TARGET_FILE:${layer}>)
endforeach()
target_link_libraries(hbmsim_static PRIVATE ${static_libraries} Boost::program_options -lz -static -s)
add_dependencies(hbmsim_static hbmsim)
set_target_properties(
  hbmsim_static PROPERTIES OUTPUT_NAME hbmsim RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_FILE_NAME hbmsim-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The hbmsim developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Replays a training run's allocations, shows why it is out of memory,\nand finds the change that makes it fit.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_HBMSIM_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/static_binary.cmake)
include(CPack)
