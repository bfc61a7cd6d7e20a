device_sources = files('registry.cpp')
device_private_deps = []
foreach device : ['cuda', 'host', 'reference', 'cpu', 'opencl', 'lowpower', 'usb']
  subdir(device)
endforeach

devices_lib = static_library('sluice-devices', device_sources, cpp_pch: standard_headers,
  dependencies: [core_dep, device_private_deps], pic: true)
devices_dep = declare_dependency(link_with: devices_lib, dependencies: core_dep)

subdir('usb/daemon')
