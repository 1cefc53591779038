find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *_test.cpp)
add_executable(hbmsim_tests ${unit_tests})
target_include_directories(hbmsim_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hbmsim_tests PRIVATE hbmsim_study GTest::gtest_main rapidcheck)
# The tests spend their time in the library, and optimising them would double the build.
target_compile_options(hbmsim_tests PRIVATE -O0)
set_target_properties(hbmsim_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME unit COMMAND hbmsim_tests)
