# Run by CPack before it packs: puts the self-contained binary into the tarball.
if(CPACK_GENERATOR STREQUAL "TGZ")
  execute_process(COMMAND ${CMAKE_COMMAND} --build ${CPACK_HBMSIM_BUILD} --target hbmsim_static
                  COMMAND_ERROR_IS_FATAL ANY)
  file(COPY_FILE ${CPACK_HBMSIM_BUILD}/static/hbmsim ${CPACK_TEMPORARY_DIRECTORY}/bin/hbmsim)
endif()
