device_sources += files('driver.cpp', 'memory.cpp')
device_private_deps += dependency('dl')
