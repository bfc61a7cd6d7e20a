net_lib = static_library('net', 'net.cpp', dependencies: [devices_dep, gtest_dep], kwargs: test_program)
net_dep = declare_dependency(link_with: net_lib, dependencies: [devices_dep, gtest_dep, gmock_dep])
