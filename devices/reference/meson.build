device_sources += files('reference_device.cpp')
