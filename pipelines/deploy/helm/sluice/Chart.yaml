apiVersion: v2
name: sluice
description: Runs neural networks on many cameras, split over workers
type: application
version: 0.2.0
appVersion: 0.2.0
