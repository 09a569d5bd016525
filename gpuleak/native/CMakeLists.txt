cmake_minimum_required(VERSION 3.18)
project(gpuleak C ASM)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux"
   OR NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/hook/core/entry_${CMAKE_SYSTEM_PROCESSOR}.S")
  message(FATAL_ERROR "gpuleak runs on Linux on x86_64 or aarch64, "
                      "not on ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra)
include_directories(include hook)

file(GLOB hook_sources CONFIGURE_DEPENDS hook/*.c hook/*/*.c)
add_library(gpuleak_hook SHARED ${hook_sources} hook/core/entry_${CMAKE_SYSTEM_PROCESSOR}.S
            hook/pools/sources.S)
file(GLOB inside_sources CONFIGURE_DEPENDS ../inside/*.py)
set_source_files_properties(hook/pools/sources.S PROPERTIES OBJECT_DEPENDS "${inside_sources}"
                            INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/..")
# Static TLS never allocates, which matters when the hook runs inside an allocator's start-up.
target_compile_options(gpuleak_hook PRIVATE -ftls-model=initial-exec -fno-plt -U_FORTIFY_SOURCE)
# With the small variables together, a forked child copies one page for all of them.
target_compile_options(gpuleak_hook PRIVATE -fdata-sections)
target_link_options(gpuleak_hook PRIVATE -fdata-sections -Wl,--sort-section=alignment)
# A sanitizer looks up its own functions through these, before it is ready.
set_source_files_properties(hook/table.c hook/core/calls.c hook/core/symbols.c PROPERTIES COMPILE_OPTIONS
                            "-fno-sanitize=address,thread;-fno-lto")
# A traced call passes through many small functions in many files.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_optimise_across_files LANGUAGES C)
set_target_properties(gpuleak_hook PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${can_optimise_across_files})
# libdl is a library of its own before glibc 2.34; the hook finds its functions at run time.
target_link_options(gpuleak_hook PRIVATE -Wl,-z,now,-z,nodelete,-z,defs
                    "SHELL:-Wl,--push-state,--no-as-needed -l:libdl.so.2 -Wl,--pop-state")
install(TARGETS gpuleak_hook LIBRARY DESTINATION gpuleak/native/lib)

foreach(stage ledger diagnosis)
  file(GLOB stage_sources CONFIGURE_DEPENDS ${stage}/*.c)
  add_library(gpuleak_${stage} SHARED ${stage_sources})
  # A damaged file's figures may overflow. Python loads this, and has no sanitizer's runtime.
  target_compile_options(gpuleak_${stage} PRIVATE -fwrapv -fno-sanitize=all)
  target_link_options(gpuleak_${stage} PRIVATE -Wl,-z,defs -fno-sanitize=all)
  install(TARGETS gpuleak_${stage} LIBRARY DESTINATION gpuleak/native/lib)
endforeach()
target_link_libraries(gpuleak_diagnosis PRIVATE m)

add_library(gpuleak_restart SHARED remote/restart_rank.c)
target_compile_options(gpuleak_restart PRIVATE -fno-builtin -fno-sanitize=all)
target_link_options(gpuleak_restart PRIVATE -Wl,-z,now,-z,initfirst,-z,defs -fno-sanitize=all)
add_executable(gpuleak-fork-agent remote/fork_agent.c)
target_compile_options(gpuleak-fork-agent PRIVATE -fno-sanitize=all)
target_link_options(gpuleak-fork-agent PRIVATE -nostartfiles -fno-sanitize=all)
install(TARGETS gpuleak_restart gpuleak-fork-agent DESTINATION gpuleak/native/lib)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  file(GLOB inject_sources CONFIGURE_DEPENDS inject/*.c inject/*.S)
  add_library(gpuleak_inject SHARED ${inject_sources} hook/stacks/cfi.c hook/core/clock.c hook/core/module.c
              hook/core/symbols.c)
  target_link_options(gpuleak_inject PRIVATE -Wl,-z,defs)
  install(TARGETS gpuleak_inject LIBRARY DESTINATION gpuleak/native/lib)
endif()

file(GLOB driver_sources CONFIGURE_DEPENDS standin/cuda_*.c)
add_library(standin_cuda SHARED standin/machine.c standin/addresses.c ${driver_sources})
add_library(standin_nvml SHARED standin/machine.c standin/nvml.c)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  include(standin/stubs.cmake)
endif()
set_target_properties(standin_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
set_target_properties(standin_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1)

file(GLOB hsa_sources CONFIGURE_DEPENDS standin/hsa/*.c)
file(GLOB level_zero_sources CONFIGURE_DEPENDS standin/level_zero/*.c)
set(buffer_sources standin/machine.c standin/addresses.c standin/buffers.c)
add_library(standin_hsa SHARED ${buffer_sources} ${hsa_sources})
add_library(standin_level_zero SHARED ${buffer_sources} ${level_zero_sources})
set_target_properties(standin_hsa PROPERTIES OUTPUT_NAME hsa-runtime64 SUFFIX .so.1)
set_target_properties(standin_level_zero PROPERTIES OUTPUT_NAME ze_loader SUFFIX .so.1)
target_link_options(standin_hsa PRIVATE
                    -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/standin/hsa/versions.map)

foreach(library standin_cuda standin_nvml standin_hsa standin_level_zero)
  # Like the real driver, it must hand out its own functions and not a preloaded library's.
  target_link_options(${library} PRIVATE -Wl,-Bsymbolic,-z,defs)
  target_link_libraries(${library} PRIVATE pthread ${CMAKE_DL_LIBS})
endforeach()
# A folder for each vendor, so that a simulated machine has only that vendor's driver.
install(TARGETS standin_cuda standin_nvml LIBRARY DESTINATION gpuleak/native/lib/standin)
install(TARGETS standin_hsa LIBRARY DESTINATION gpuleak/native/lib/standin/amd)
install(TARGETS standin_level_zero LIBRARY DESTINATION gpuleak/native/lib/standin/intel)
