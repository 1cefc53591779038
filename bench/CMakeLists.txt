find_package(benchmark REQUIRED)
find_package(absl REQUIRED)

add_executable(engine_bench engine_bench.cpp)
target_link_libraries(engine_bench PRIVATE hbmsim_replay hbmsim_formats benchmark::benchmark absl::flat_hash_map)

add_executable(baseline_replay baseline_replay.cpp)
target_link_libraries(baseline_replay PRIVATE hbmsim_base nlohmann_json::nlohmann_json)

add_executable(write_workload write_workload.cpp)
target_link_libraries(write_workload PRIVATE hbmsim_base)
