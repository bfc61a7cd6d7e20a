# The TOML text that `sluice run` takes, with every camera: --set-file config=sluice.toml
# It is stored in a ConfigMap, so write its secrets as ${NAME} or ${file:PATH}.
# Cameras and zones are changed only here: the page and the API show them read-only.
config: ""

# Change it with helm upgrade, never with kubectl scale: each worker must know how many there are.
workers: 1

image:
  # Build it from pipelines/deploy/Containerfile.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A volume source, mounted read-only at /models. For example: {persistentVolumeClaim: {claimName: models}}
models: {}

# Names of Secrets whose keys become environment variables.
envSecrets: []
# Names of Secrets whose keys become the files /secrets/NAME/KEY.
fileSecrets: []
# The name of a Secret whose key `token` guards the page, the API and the metrics. If empty, the chart makes one.
tokenSecret: ""

listen:
  # "[::]" in an IPv6 cluster.
  host: 0.0.0.0
  port: 8780
  # Set it if the site file has a cert-file, so that the probes use HTTPS.
  tls: false

# Each worker's history, recordings, spools, pulled models and compile cache. By default, the history takes up to
# 2 GB and the recordings 1 GB. SQLite needs a block volume, and is not safe on NFS.
state:
  # If false, they are lost with the pod, and Home Assistant takes each new pod's cameras for new devices.
  persistent: true
  size: 5Gi
  # The cluster's default if empty.
  storageClass: ""

# Of one worker. Sluice sizes its thread pool by the CPU limit.
resources:
  requests: {cpu: 2, memory: 1Gi}
  limits: {cpu: 2, memory: 2Gi}

# How long a worker may take to download and compile its models.
startupSeconds: 600

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
