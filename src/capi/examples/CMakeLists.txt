cmake_minimum_required(VERSION 3.13)
project(dunnock_examples C)
find_package(dunnock 0.1 REQUIRED)

add_executable(classify classify.c)
target_link_libraries(classify dunnock::dunnock)

add_executable(threads threads.c)
target_link_libraries(threads dunnock::static)
