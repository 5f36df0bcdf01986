# Defines dunnock::dunnock, the shared library, and dunnock::static.
if(TARGET dunnock::dunnock)
  return()
endif()

# The real path, since /lib may be a link to /usr/lib.
get_filename_component(_dunnock_lib "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
get_filename_component(_dunnock_include "${_dunnock_lib}/@UP@/include" ABSOLUTE)

add_library(dunnock::dunnock SHARED IMPORTED)
set_target_properties(dunnock::dunnock PROPERTIES
  IMPORTED_LOCATION "${_dunnock_lib}/libdunnock.so"
  IMPORTED_SONAME libdunnock.so
  INTERFACE_INCLUDE_DIRECTORIES "${_dunnock_include}")

add_library(dunnock::static STATIC IMPORTED)
set_target_properties(dunnock::static PROPERTIES
  IMPORTED_LOCATION "${_dunnock_lib}/libdunnock.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_dunnock_include}"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m"
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")

unset(_dunnock_lib)
unset(_dunnock_include)
