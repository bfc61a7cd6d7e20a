core_sources += files('builder.cpp', 'checkpoint.cpp', 'detr.cpp', 'importer.cpp', 'resnet.cpp', 'vit.cpp')
